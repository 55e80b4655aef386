//! Whether a connection to MySQL is encrypted, and whose certificate it takes.

use std::path::{Path, PathBuf};

use mysql_async::{ClientIdentity, SslOpts};
use nats_sink_model::record::Reason;
use nats_sink_net::tls::{self, Trust};
use nats_sink_storage::sql::address::is_loopback;
use rustls::{ClientConfig, RootCertStore};

/// In place of a file of authorities.
const SYSTEM: &str = "system";

/// The driver skips the check of the name only when rustls's error holds this word. rustls no
/// longer prints it, but does print the name that was expected.
const ANY_NAME: &str = "NotValidForName";

pub(super) const LESS: &str = "Name the server's authority in ssl_ca, or choose less: with \
    ssl_verify_identity false the certificate may be for any name, and without ssl_ca from anyone; \
    with ssl_disabled true there is no TLS";

#[derive(Default)]
pub(super) struct Tls {
    pub disabled: bool,
    pub authorities: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub any_name: bool,
}

fn read(field: &str, path: &Path) -> Result<Vec<u8>, Reason> {
    std::fs::read(path).map_err(|error| tls::unreadable(field, &error))
}

impl Tls {
    /// Whether a server that has no TLS is taken all the same.
    pub fn is_optional(&self, host: &str) -> bool {
        is_loopback(host) && self.authorities.is_none() && self.certificate.is_none()
    }

    fn trust(&self, host: &str) -> Result<Trust, Reason> {
        Ok(match (self.authorities.as_deref(), self.any_name) {
            (None, any_name) if any_name || is_loopback(host) => Trust::Anyone,
            (Some(path), false) if path != Path::new(SYSTEM) => Trust::file(path, "ssl_ca")?,
            (Some(path), true) if path != Path::new(SYSTEM) => {
                Trust::FileForAnyName(tls::certificates(path, "ssl_ca")?)
            }
            (_, false) => Trust::System,
            // Anyone can get a certificate for some name from a public authority.
            (_, true) => return Err("ssl_ca must be a file if ssl_verify_identity is false".into()),
        })
    }

    /// The files are read for each connection, because certificates are short-lived.
    pub fn options(&self, host: &str) -> Result<Option<SslOpts>, Reason> {
        if self.disabled {
            return Ok(None);
        }
        let roots = match self.trust(host)? {
            Trust::Anyone => None,
            Trust::File(roots) | Trust::FileForAnyName(roots) => Some(roots),
            Trust::System => {
                let mut roots = rustls_native_certs::load_native_certs().certs;
                // The driver fails on any one that it cannot read.
                roots.retain(|root| RootCertStore::empty().add(root.clone()).is_ok());
                Some(roots)
            }
        };
        let options = match roots {
            None => SslOpts::default().with_danger_accept_invalid_certs(true),
            Some(roots) => SslOpts::default()
                .with_disable_built_in_roots(true)
                .with_root_certs(roots.iter().map(|root| root.to_vec().into()).collect())
                .with_danger_skip_domain_validation(self.any_name)
                .with_danger_tls_hostname_override(self.any_name.then_some(ANY_NAME)),
        };
        let identity = self.identity()?;
        let identity = identity.map(|[chain, key]| ClientIdentity::new(chain.into(), key.into()));
        Ok(Some(options.with_client_identity(identity)))
    }

    /// The same for a connection that the driver does not open itself.
    pub fn client_config(&self, host: &str) -> Result<ClientConfig, Reason> {
        let builder = tls::builder(self.trust(host)?, "ssl_ca")?;
        let (Some(certificate), Some(key)) = (&self.certificate, &self.key) else {
            return Ok(builder.with_no_client_auth());
        };
        let key = tls::private_key(key, "ssl_key", "")?;
        let chain = tls::certificates(certificate, "ssl_cert")?;
        builder
            .with_client_auth_cert(chain, key)
            .map_err(Reason::new)
    }

    fn identity(&self) -> Result<Option<[Vec<u8>; 2]>, Reason> {
        let (Some(certificate), Some(key)) = (&self.certificate, &self.key) else {
            return Ok(None);
        };
        Ok(Some([
            read("ssl_cert", certificate)?,
            read("ssl_key", key)?,
        ]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_loopback_host_may_lack_verified_tls_by_default() {
        for (host, is_local) in [
            ("db.invalid", false),
            ("192.0.2.1", false),
            ("localhost.db.invalid", false),
            ("localhost", true),
            ("127.0.0.2", true),
            ("::1", true),
        ] {
            let options = Tls::default().options(host).unwrap().unwrap();
            assert_eq!(options.accept_invalid_certs(), is_local, "{host}");
            assert!(!options.skip_domain_validation());
            assert_eq!(Tls::default().is_optional(host), is_local, "{host}");
        }
    }

    #[test]
    fn a_certificate_that_goes_unchecked_is_still_demanded() {
        let tls = Tls {
            any_name: true,
            ..Tls::default()
        };
        assert!(matches!(tls.trust("db.invalid"), Ok(Trust::Anyone)));
        assert!(!tls.is_optional("db.invalid"));
    }
}
