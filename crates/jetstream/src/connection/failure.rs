//! Why an attempt to connect failed, in words for the operator.
//!
//! After the first connection the client hands out its errors only as text, so that is what we
//! read. The end-to-end tests provoke these errors from a real server, and so notice a rewording.

use nats_sink_model::record::Reason;

const LOGIN_REFUSED: &str = "it refused our login";
const UNTRUSTED: &str = "its certificate is not signed by anyone we trust; put its CA's certificate in nats.tls_ca_file";
const WRONG_NAME: &str = "its certificate is for another name; connect by a name or address that \
                          the certificate lists as a subjectAltName";
const NO_TLS: &str = "it does not offer TLS, which a tls:// or wss:// URL, nats.tls_ca_file and \
                      nats.tls_cert_file each make mandatory";
const HANDSHAKE_REFUSED: &str = "the WebSocket handshake was refused (HTTP 401 or 403); check \
                                 nats.websocket_headers and nats.websocket_headers_env";

/// What the error holds, in lower case, and what it means. Waiting mends none of these.
const REFUSALS: [(&str, &str); 14] = [
    ("authorization violation", LOGIN_REFUSED),
    ("authentication expired", "our credentials have expired"),
    ("authentication revoked", "our credentials are revoked"),
    ("unknownissuer", UNTRUSTED),
    ("badsignature", UNTRUSTED),
    ("causedasendentity", UNTRUSTED),
    ("not valid for", WRONG_NAME),
    ("certificate expired", "its certificate has expired"),
    (
        "certificate not valid yet",
        "its certificate is not valid yet; check the clocks",
    ),
    (
        "unsupportedcertversion",
        "its certificate is of X.509 version 1; issue it again with a subjectAltName",
    ),
    ("does not offer it", NO_TLS),
    ("received corrupt message", NO_TLS),
    ("status code 401", HANDSHAKE_REFUSED),
    ("status code 403", HANDSHAKE_REFUSED),
];

pub(super) const LOGIN_ADVICE: &str =
    "Check the user and password, token, creds_file or nkey_seed_file in the nats section";

/// The TLS alerts with which a server turns down a client's certificate, or the lack of one.
const CERTIFICATE_ALERTS: [&str; 4] = [
    "alert: badcertificate",
    "alert: certificate",
    "alert: unknownca",
    "alert: unsupportedcertificate",
];

#[derive(Clone, Debug)]
pub(super) struct Failure {
    pub reason: Reason,
    /// The server is there, and one of us will not have the other.
    pub is_refusal: bool,
    pub is_about_login: bool,
}

impl Failure {
    pub fn new(server: &str, error: &str) -> Self {
        let lowered = error.to_ascii_lowercase();
        let refusal = refusal(&lowered, error);
        let cause = refusal.unwrap_or_else(|| match lowered.as_str() {
            "timed out" => "no answer within nats.connect_timeout_seconds",
            _ => error.trim_start_matches("IO error: "),
        });
        Self {
            reason: format!("{server}: {cause}").into(),
            is_refusal: refusal.is_some(),
            is_about_login: refusal == Some(LOGIN_REFUSED),
        }
    }
}

fn refusal<'a>(lowered: &str, error: &'a str) -> Option<&'a str> {
    if let Some(our_own_words) = error.strip_prefix("failed signing nonce: ") {
        Some(our_own_words)
    } else if let Some((_, words)) = REFUSALS.iter().find(|(sign, _)| lowered.contains(sign)) {
        Some(words)
    } else if CERTIFICATE_ALERTS.iter().any(|sign| lowered.contains(sign)) {
        Some(
            "it wants a client certificate that it trusts; check nats.tls_cert_file and nats.tls_key_file",
        )
    } else {
        lowered
            .contains("invalid peer certificate")
            .then_some(error)
    }
}
