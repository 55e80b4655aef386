//! Signs a request with an RSA key, in the form that every OCI service takes.

use std::time::SystemTime;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::RSA_PKCS1_SHA256;
use aws_lc_rs::{digest, rsa};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Method, Request};
use nats_sink_model::record::Reason;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;

use super::locked;
use crate::secret_header;

pub(super) struct Key {
    /// May hold a token.
    pub id: String,
    pub pair: rsa::KeyPair,
    /// The service that trades certificates for tokens is given no host in the signature.
    pub signs_host: bool,
}

impl Key {
    pub fn session_id(token: &str) -> String {
        format!("ST${}", token.trim())
    }

    /// A key that is not encrypted ignores `pass_phrase`.
    pub fn from_pem(id: String, pem: &[u8], pass_phrase: Option<&str>) -> Result<Self, Reason> {
        let lacking = "the OCI key has a pass phrase; give it as pass_phrase in a profile of the \
                       OCI config file";
        let pair = match str::from_utf8(pem) {
            Ok(pem) if locked::is_locked(pem) => locked::unlock(pem, pass_phrase.ok_or(lacking)?)?,
            _ => plain(pem).ok_or("the OCI key must be an RSA key of 2048 bits or more, in PEM")?,
        };
        Ok(Self {
            id,
            pair,
            signs_host: true,
        })
    }

    pub fn sign(&self, mut request: Request<Bytes>) -> Result<Request<Bytes>, Reason> {
        const TARGET: &str = "(request-target)";
        let (uri, body) = (request.uri(), request.body());
        let path = uri.path_and_query().map_or("/", |path| path.as_str());
        let method = request.method().as_str().to_lowercase();
        let mut signed = vec![
            ("date", httpdate::fmt_http_date(SystemTime::now())),
            (TARGET, format!("{method} {path}")),
        ];
        if let Some(host) = uri.authority().filter(|_| self.signs_host) {
            signed.push(("host", host.to_string()));
        }
        if [Method::POST, Method::PUT, Method::PATCH].contains(request.method()) {
            let kind = request.headers().get(CONTENT_TYPE);
            let kind = kind.and_then(|kind| kind.to_str().ok());
            let digest = digest::digest(&digest::SHA256, body);
            signed.extend([
                ("content-length", body.len().to_string()),
                ("content-type", kind.unwrap_or("application/json").into()),
                ("x-content-sha256", BASE64_STANDARD.encode(digest)),
            ]);
        }
        let lines: Vec<_> = signed
            .iter()
            .map(|(name, value)| format!("{name}: {value}"))
            .collect();
        let names: Vec<_> = signed.iter().map(|(name, _)| *name).collect();
        let mut signature = vec![0; self.pair.public_modulus_len()];
        self.pair
            .sign(
                &RSA_PKCS1_SHA256,
                &SystemRandom::new(),
                lines.join("\n").as_bytes(),
                &mut signature,
            )
            .map_err(|_| "cannot sign with the OCI key")?;
        let (names, signature) = (names.join(" "), BASE64_STANDARD.encode(signature));
        let authorization = format!(
            r#"Signature algorithm="rsa-sha256",headers="{names}",keyId="{}",signature="{signature}",version="1""#,
            self.id
        );
        let headers = request.headers_mut();
        headers.insert(
            AUTHORIZATION,
            secret_header(&authorization, "the OCI key's id")?,
        );
        for (name, value) in signed.into_iter().filter(|(name, _)| *name != TARGET) {
            headers.insert(name, HeaderValue::try_from(value).map_err(Reason::new)?);
        }
        Ok(request)
    }
}

fn plain(pem: &[u8]) -> Option<rsa::KeyPair> {
    match PrivateKeyDer::from_pem_slice(pem).ok()? {
        PrivateKeyDer::Pkcs1(der) => rsa::KeyPair::from_der(der.secret_pkcs1_der()).ok(),
        PrivateKeyDer::Pkcs8(der) => rsa::KeyPair::from_pkcs8(der.secret_pkcs8_der()).ok(),
        _ => None,
    }
}
