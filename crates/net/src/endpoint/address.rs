//! `host:port`.

use nats_sink_model::config::setting::{First, Shape, spelt_as_text};

/// A host name or an IPv4 address, and a port.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
#[display("{host}:{port}")]
pub struct HostPort {
    host: String,
    port: u16,
}

impl HostPort {
    pub fn new(text: &str) -> Result<Self, String> {
        const HOST: Shape = Shape::new(First::LetterOrDigit, "._-", 253);
        match text.rsplit_once(':') {
            Some((host, port)) if HOST.fits(host) => Ok(Self {
                host: host.to_owned(),
                port: parse_port(port)?,
            }),
            _ => Err("must be host:port, with no scheme, user or path".into()),
        }
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn port(&self) -> u16 {
        self.port
    }
}

pub(super) fn parse_port(digits: &str) -> Result<u16, String> {
    match digits.parse() {
        Ok(port @ 1..) if !digits.starts_with('+') => Ok(port),
        _ => Err("must have a port from 1 to 65535".into()),
    }
}

spelt_as_text!(HostPort, HostPort::new);
