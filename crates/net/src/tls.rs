//! Decides whether to trust a server's certificate.
//!
//! rustls refuses two things that OpenSSL, and so nats-sinks, accepts, and `openssl req -x509` does
//! both: a server certificate that is marked as a CA, and a host that is named only in the common
//! name. We accept them from a CA file, never from the system's authorities.

use std::path::Path;
use std::sync::Arc;

use der::asn1::AnyRef;
use der::{Decode, SliceReader};
use nats_sink_model::record::Reason;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{
    WantsClientCert, verify_server_cert_signed_by_trust_anchor, verify_server_name,
};
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, ConfigBuilder, DigitallySignedStruct, Error, RootCertStore,
    SignatureScheme,
};

#[derive(Clone, Debug)]
pub enum Trust {
    /// The system's authorities, or those in `SSL_CERT_FILE` and `SSL_CERT_DIR`.
    System,
    File(Vec<CertificateDer<'static>>),
    /// Whoever they have signed for, whatever the name.
    FileForAnyName(Vec<CertificateDer<'static>>),
    Anyone,
}

impl Trust {
    /// Trusts only the certificates in a PEM file. `field` names the setting, for errors.
    pub fn file(path: &Path, field: &str) -> Result<Self, Reason> {
        certificates(path, field).map(Self::File)
    }
}

/// The certificates in a PEM file. `field` names the setting, for errors.
pub fn certificates(path: &Path, field: &str) -> Result<Vec<CertificateDer<'static>>, Reason> {
    let read = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    match read {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        Err(pem::Error::Io(error)) => Err(unreadable(field, &error)),
        _ => Err(format!("the file in {field} holds no certificate in PEM form").into()),
    }
}

/// The key in a PEM file. `advice` ends the error for a file that holds none.
pub fn private_key(
    path: &Path,
    field: &str,
    advice: &str,
) -> Result<PrivateKeyDer<'static>, Reason> {
    PrivateKeyDer::from_pem_file(path).map_err(|error| match error {
        pem::Error::Io(error) => unreadable(field, &error),
        _ => format!("the file in {field} holds no unencrypted key in PEM form{advice}").into(),
    })
}

pub fn unreadable(field: &str, error: &std::io::Error) -> Reason {
    format!("cannot read the file in {field}: {error}").into()
}

/// A client config that lacks only our own certificate. `field` names the CA file, for errors.
pub fn builder(
    trust: Trust,
    field: &str,
) -> Result<ConfigBuilder<ClientConfig, WantsClientCert>, Reason> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = Arc::new(Verifier::new(trust, field, &provider)?);
    Ok(ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(Reason::new)?
        .dangerous()
        .with_custom_certificate_verifier(verifier))
}

#[derive(Debug)]
struct Verifier {
    trust: Trust,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    fn new(trust: Trust, field: &str, provider: &CryptoProvider) -> Result<Self, Reason> {
        let mut roots = RootCertStore::empty();
        match &trust {
            Trust::System => {
                roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            }
            Trust::File(certificates) | Trust::FileForAnyName(certificates) => {
                roots.add_parsable_certificates(certificates.iter().cloned());
                if roots.is_empty() {
                    return Err(format!("no certificate in {field} is well formed").into());
                }
            }
            Trust::Anyone => {}
        }
        let algorithms = provider.signature_verification_algorithms;
        Ok(Self {
            trust,
            roots,
            algorithms,
        })
    }

    fn is_in_the_file(&self, certificate: &CertificateDer<'_>) -> bool {
        matches!(&self.trust, Trust::File(listed) | Trust::FileForAnyName(listed) if listed.iter().any(|one| one == certificate))
    }
}

/// The dates are checked before this, so a certificate that fails here is within them.
fn is_marked_as_a_ca(error: &Error) -> bool {
    let Error::InvalidCertificate(CertificateError::Other(other)) = error else {
        return false;
    };
    matches!(
        other.0.downcast_ref(),
        Some(webpki::Error::CaUsedAsEndEntity)
    )
}

/// The common name counts only for a host name, and only where no other is listed (RFC 6125).
fn has_common_name(certificate: &CertificateDer<'_>, server: &ServerName<'_>) -> bool {
    let (Ok(parsed), ServerName::DnsName(host)) =
        (webpki::EndEntityCert::try_from(certificate), server)
    else {
        return false;
    };
    let host = host.as_ref().to_ascii_lowercase();
    let wildcard = host
        .split_once('.')
        .map(|(_, domain)| format!("*.{domain}"));
    let is_ours = |name: &[u8]| {
        let mut ours = std::iter::once(&host).chain(&wildcard);
        ours.any(|ours| name.eq_ignore_ascii_case(ours.as_bytes()))
    };
    parsed.valid_dns_names().next().is_none() && common_names(parsed.subject()).any(is_ours)
}

fn common_names(subject: &[u8]) -> impl Iterator<Item = &[u8]> {
    /// 2.5.4.3
    const COMMON_NAME: &[u8] = &[0x55, 4, 3];
    members(subject).flat_map(members).filter_map(|attribute| {
        let mut parts = members(attribute);
        parts.next().filter(|kind| *kind == COMMON_NAME)?;
        parts.next()
    })
}

/// The contents of each value in the contents of a DER set or sequence.
fn members(contents: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut reader = SliceReader::new(contents).ok();
    std::iter::from_fn(move || AnyRef::decode(reader.as_mut()?).ok().map(AnyRef::value))
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        server: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if matches!(self.trust, Trust::Anyone) {
            return Ok(ServerCertVerified::assertion());
        }
        let parsed = ParsedCertificate::try_from(certificate)?;
        let (roots, algorithms) = (&self.roots, self.algorithms.all);
        match verify_server_cert_signed_by_trust_anchor(
            &parsed,
            roots,
            intermediates,
            now,
            algorithms,
        ) {
            Err(error) if is_marked_as_a_ca(&error) && self.is_in_the_file(certificate) => {}
            chain => chain?,
        }
        match verify_server_name(&parsed, server) {
            Err(_) if matches!(self.trust, Trust::FileForAnyName(_)) => {}
            Err(_)
                if matches!(self.trust, Trust::File(_)) && has_common_name(certificate, server) => {
            }
            name => name?,
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.trust {
            // Checking it would prove nothing, and would refuse certificates that rustls can't read.
            Trust::Anyone => Ok(HandshakeSignatureValid::assertion()),
            _ => verify_tls12_signature(message, certificate, signature, &self.algorithms),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.trust {
            Trust::Anyone => Ok(HandshakeSignatureValid::assertion()),
            _ => verify_tls13_signature(message, certificate, signature, &self.algorithms),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
