//! libpq's `sslmode` and certificate files, as a rustls config.

use std::path::PathBuf;

use nats_sink_model::record::Reason;
use nats_sink_net::tls::{self, Trust};
use rustls::ClientConfig;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::{self, PemObject};
use tokio_postgres::config::SslMode as Negotiation;

use super::SslMode;

#[derive(Default)]
pub(super) struct Tls {
    pub mode: Option<SslMode>,
    pub authorities: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

impl Tls {
    fn mode(&self) -> SslMode {
        self.mode.unwrap_or(match self.authorities {
            Some(_) => SslMode::VerifyFull,
            None => SslMode::Prefer,
        })
    }

    pub fn negotiation(&self) -> Negotiation {
        match self.mode() {
            SslMode::Disable => Negotiation::Disable,
            SslMode::Prefer => Negotiation::Prefer,
            SslMode::Require | SslMode::VerifyCa | SslMode::VerifyFull => Negotiation::Require,
        }
    }

    /// The files are read for each connection, because certificates are short-lived.
    pub fn client_config(&self) -> Result<ClientConfig, Reason> {
        let trust = match (self.mode(), &self.authorities) {
            (SslMode::VerifyFull, Some(path)) => Trust::file(path, "ssl_ca")?,
            (SslMode::VerifyFull, None) => Trust::System,
            // Anyone can get a certificate for some name from a public authority.
            (SslMode::VerifyCa, None) => return Err("verify-ca needs a file in ssl_ca".into()),
            (_, Some(path)) => Trust::FileForAnyName(tls::certificates(path, "ssl_ca")?),
            (_, None) => Trust::Anyone,
        };
        let builder = tls::builder(trust, "ssl_ca")?;
        let (Some(certificate), Some(key)) = (&self.certificate, &self.key) else {
            return Ok(builder.with_no_client_auth());
        };
        let key = PrivateKeyDer::from_pem_file(key).map_err(|error| match error {
            pem::Error::Io(error) => tls::unreadable("ssl_key", &error),
            _ => "the file in ssl_key holds no unencrypted key in PEM form".into(),
        })?;
        let config =
            builder.with_client_auth_cert(tls::certificates(certificate, "ssl_cert")?, key);
        config.map_err(|error| format!("cannot use ssl_cert with ssl_key: {error}").into())
    }
}
