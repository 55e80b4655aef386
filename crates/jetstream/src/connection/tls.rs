//! The TLS settings of the `nats` section, as a rustls config.

use std::sync::Arc;

use nats_sink_model::record::Reason;
use nats_sink_net::tls::{self, Trust, certificates, private_key};
use rustls::client::ResolvesClientCert;
use rustls::crypto::CryptoProvider;
use rustls::sign::CertifiedKey;
use rustls::{ClientConfig, InconsistentKeys, SignatureScheme};

use super::NatsConfig;
use super::config::{FilePath, Hidden};

/// `None` where the config says nothing of TLS. A server that demands it is then checked against
/// the system's certificates by the client itself.
pub(super) fn client_config(config: &NatsConfig) -> Result<Option<ClientConfig>, Reason> {
    if config.tls_verify && !config.requires_tls() {
        return Ok(None);
    }
    let trust = match &config.tls_ca_file {
        _ if !config.tls_verify => {
            tracing::warn!("nats.tls_verify is false, so anyone on the way can pose as the server");
            Trust::Anyone
        }
        Some(path) => Trust::file(path.as_str().as_ref(), "nats.tls_ca_file")?,
        None => Trust::System,
    };
    let builder = tls::builder(trust, "nats.tls_ca_file")?;
    let Some(Hidden(chain)) = &config.tls_cert_file else {
        return Ok(Some(builder.with_no_client_auth()));
    };
    let identity = Identity {
        chain: chain.clone(),
        key: config.tls_key_file.clone().map(|Hidden(path)| path),
        provider: Arc::clone(builder.crypto_provider()),
    };
    identity.load()?;
    Ok(Some(builder.with_client_cert_resolver(Arc::new(identity))))
}

/// What the client itself uses where [`client_config`] gives none.
pub(super) fn system_config() -> Result<ClientConfig, Reason> {
    Ok(tls::builder(Trust::System, "nats.tls_ca_file")?.with_no_client_auth())
}

/// Our own certificate. It is read for each handshake, because such certificates are short-lived.
#[derive(Debug)]
struct Identity {
    chain: FilePath,
    key: Option<FilePath>,
    provider: Arc<CryptoProvider>,
}

impl Identity {
    fn load(&self) -> Result<CertifiedKey, Reason> {
        let chain = certificates(self.chain.as_str().as_ref(), "nats.tls_cert_file")?;
        let (path, field, advice) = match &self.key {
            Some(path) => (path, "nats.tls_key_file", ""),
            None => (&self.chain, "nats.tls_cert_file", "; set nats.tls_key_file"),
        };
        let key = private_key(path.as_str().as_ref(), field, advice)?;
        let key = self.provider.key_provider.load_private_key(key);
        let key = key.map_err(|error| format!("cannot use the key in {field}: {error}"))?;
        let identity = CertifiedKey::new(chain, key);
        // Any other error means that rustls cannot read the certificate. The server may.
        if identity.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
            return Err(format!("the key in {field} is not that of nats.tls_cert_file").into());
        }
        Ok(identity)
    }
}

impl ResolvesClientCert for Identity {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        let identity = self.load().inspect_err(|reason| tracing::warn!("{reason}"));
        identity.ok().map(Arc::new)
    }

    fn has_certs(&self) -> bool {
        true
    }
}
