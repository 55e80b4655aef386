//! libpq's `sslmode`, certificate files and their variables, as a rustls config.

use std::path::{Path, PathBuf};

use nats_sink_model::record::Reason;
use nats_sink_net::tls::{self, Trust};
use rustls::ClientConfig;
use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, SslMode as Negotiation};

use super::SslMode;
use super::url::Host;

/// In place of a file of authorities.
const SYSTEM: &str = "system";

pub(super) const LESS: &str = "Name the server's authority in ssl_ca (sslrootcert in a URL), or \
    choose less with ssl_mode (sslmode in a URL): require checks no certificate, and disable uses \
    no TLS";

/// Each of libpq's parameters that bear on TLS, and its variable.
const PARAMETERS: [(&str, &str); 9] = [
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("gssencmode", "PGGSSENCMODE"),
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
];

pub(super) fn is_parameter(name: &str) -> bool {
    PARAMETERS.iter().any(|(parameter, _)| *parameter == name)
}

#[derive(Clone, Default)]
pub(super) struct Tls {
    pub mode: Option<SslMode>,
    pub authorities: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub channel_binding: Option<ChannelBinding>,
    /// libpq's own file of authorities, if it exists.
    pub usual_authorities: Option<PathBuf>,
}

impl Tls {
    /// Takes one of [`PARAMETERS`]. The error ends a sentence about the value.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), &'static str> {
        match (name, value) {
            (_, "") => {}
            ("sslmode", "disable") => self.mode = Some(SslMode::Disable),
            ("sslmode", "allow" | "prefer") => self.mode = Some(SslMode::Prefer),
            ("sslmode", "require") => self.mode = Some(SslMode::Require),
            ("sslmode", "verify-ca") => self.mode = Some(SslMode::VerifyCa),
            ("sslmode", "verify-full") => self.mode = Some(SslMode::VerifyFull),
            ("sslmode", _) => {
                return Err("is not disable, allow, prefer, require, verify-ca or verify-full");
            }
            ("sslrootcert", _) => self.authorities = Some(value.into()),
            ("sslcert", _) => self.certificate = Some(value.into()),
            ("sslkey", _) => self.key = Some(value.into()),
            ("channel_binding", "disable") => self.channel_binding = Some(ChannelBinding::Disable),
            ("channel_binding", "prefer") => self.channel_binding = Some(ChannelBinding::Prefer),
            ("channel_binding", "require") => self.channel_binding = Some(ChannelBinding::Require),
            ("channel_binding", _) => return Err("is not disable, prefer or require"),
            ("gssencmode", "disable" | "prefer") => {}
            ("ssl_min_protocol_version", "TLSv1" | "TLSv1.1" | "TLSv1.2") => {}
            // To pass over it would give less safety than was asked for.
            _ => return Err("asks for a safeguard that nats-sink does not have; remove it"),
        }
        Ok(())
    }

    /// Takes from `lesser` what this leaves open.
    pub fn or(self, lesser: Self) -> Self {
        Self {
            mode: self.mode.or(lesser.mode),
            authorities: self.authorities.or(lesser.authorities),
            certificate: self.certificate.or(lesser.certificate),
            key: self.key.or(lesser.key),
            channel_binding: self.channel_binding.or(lesser.channel_binding),
            usual_authorities: self.usual_authorities.or(lesser.usual_authorities),
        }
    }

    /// Takes from libpq's variables what this leaves open.
    pub fn or_environment(self, read: impl Fn(&str) -> Option<String>) -> Result<Self, Reason> {
        let mut environment = Self::default();
        if read("PGREQUIRESSL").is_some_and(|value| value.starts_with('1')) {
            environment.mode = Some(SslMode::Require);
        }
        for (name, variable) in PARAMETERS {
            environment
                .set(name, &read(variable).unwrap_or_default())
                .map_err(|problem| format!("the variable {variable} {problem}"))?;
        }
        // A variable that was set for other programs does not undo an authority that we were given.
        environment
            .mode
            .take_if(|mode| self.authorities.is_some() && is_optional(*mode));
        let usual = read("HOME").map(|home| Path::new(&home).join(".postgresql/root.crt"));
        environment.usual_authorities = usual.filter(|file| file.exists());
        let tls = self.or(environment);
        if tls.certificate.is_some() != tls.key.is_some() {
            return Err(
                "give both sslcert and sslkey (or PGSSLCERT and PGSSLKEY), or neither".into(),
            );
        }
        Ok(tls)
    }

    fn mode(&self, host: &Host) -> SslMode {
        match self.mode {
            _ if host.is_socket() => SslMode::Disable,
            Some(mode) => mode,
            None if host.is_local() && self.authorities.is_none() => SslMode::Prefer,
            None => SslMode::VerifyFull,
        }
    }

    fn trust(&self, host: &Host) -> Result<Trust, Reason> {
        let mode = self.mode(host);
        let usual = self
            .usual_authorities
            .as_deref()
            .filter(|_| !is_optional(mode));
        let file = self.authorities.as_deref().or(usual);
        let is_system = file == Some(Path::new(SYSTEM));
        Ok(match (mode, file) {
            _ if host.is_socket() => Trust::Anyone,
            (SslMode::VerifyFull, Some(path)) if !is_system => Trust::file(path, "ssl_ca")?,
            (SslMode::VerifyFull, _) => Trust::System,
            // Anyone can get a certificate for some name from a public authority.
            _ if is_system => {
                return Err(
                    "the system's authorities (sslrootcert=system) prove nothing unless \
                            the name is checked; set sslmode or ssl_mode to verify-full"
                        .into(),
                );
            }
            (SslMode::VerifyCa, None) => return Err("verify-ca needs a file in ssl_ca".into()),
            (SslMode::Disable, _) | (_, None) => Trust::Anyone,
            (_, Some(path)) => Trust::FileForAnyName(tls::certificates(path, "ssl_ca")?),
        })
    }

    pub fn negotiate(&self, host: &Host, config: &mut Config) {
        config.channel_binding(self.channel_binding.unwrap_or(ChannelBinding::Prefer));
        config.ssl_mode(match self.mode(host) {
            SslMode::Disable => Negotiation::Disable,
            SslMode::Prefer => Negotiation::Prefer,
            SslMode::Require | SslMode::VerifyCa | SslMode::VerifyFull => Negotiation::Require,
        });
    }

    /// The files are read for each connection, because certificates are short-lived.
    pub fn client_config(&self, host: &Host) -> Result<ClientConfig, Reason> {
        let builder = tls::builder(self.trust(host)?, "ssl_ca")?;
        let identity = self.certificate.as_ref().zip(self.key.as_ref());
        let Some((certificate, key)) = identity.filter(|_| self.mode(host) != SslMode::Disable)
        else {
            return Ok(builder.with_no_client_auth());
        };
        let key = tls::private_key(key, "ssl_key", "")?;
        let config =
            builder.with_client_auth_cert(tls::certificates(certificate, "ssl_cert")?, key);
        config.map_err(|error| format!("cannot use ssl_cert with ssl_key: {error}").into())
    }
}

fn is_optional(mode: SslMode) -> bool {
    matches!(mode, SslMode::Disable | SslMode::Prefer)
}

#[cfg(test)]
mod tests {
    use super::super::url::PostgresUrl;
    use super::*;

    fn mode(rest: &str, variable: &str) -> Result<SslMode, Reason> {
        let url = PostgresUrl::parse(&format!("postgres://u@{rest}")).unwrap();
        let read = |name: &str| Some(variable.strip_prefix(name)?.strip_prefix('=')?.to_owned());
        Ok(url.tls.or_environment(read)?.mode(&url.hosts[0]))
    }

    #[test]
    fn the_url_decides_before_the_variables_and_they_before_the_host() {
        for (rest, variable, expected) in [
            ("db.invalid/d", "", SslMode::VerifyFull),
            ("192.0.2.1/d", "PGSSLMODE=", SslMode::VerifyFull),
            ("127.0.0.1/d", "", SslMode::Prefer),
            ("%2Frun/d", "PGSSLMODE=verify-full", SslMode::Disable),
            ("db.invalid/d", "PGSSLMODE=disable", SslMode::Disable),
            ("localhost/d", "PGREQUIRESSL=1", SslMode::Require),
            ("localhost/d", "PGSSLROOTCERT=system", SslMode::VerifyFull),
            (
                "localhost/d?sslmode=require",
                "PGSSLMODE=disable",
                SslMode::Require,
            ),
            (
                "localhost/d?sslrootcert=a",
                "PGSSLMODE=prefer",
                SslMode::VerifyFull,
            ),
        ] {
            assert_eq!(mode(rest, variable), Ok(expected), "{rest} {variable}");
        }
    }

    #[test]
    fn a_variable_that_cannot_be_obeyed_is_refused_by_name() {
        for variable in ["PGSSLMODE=verify", "PGSSLCRL=a.pem", "PGSSLCERT=a.pem"] {
            let refusal = mode("localhost/d", variable).unwrap_err();
            assert!(
                refusal
                    .as_str()
                    .contains(variable.split('=').next().unwrap())
            );
        }
    }
}
