//! The `_nats_sinks_encryption` envelope: its config, its keys, sealing and opening.
//!
//! ```
//! use nats_sink_model::config::Setting;
//! use nats_sink_model::encryption::{EncryptionConfig, Envelope, Keyring};
//!
//! let text = r#"{"enabled": true, "key_b64": "ZXhhbXBsZS1leGFtcGxlLWV4YW1wbGUtZXhhbXBsZS0="}"#;
//! let keyring = Keyring::new(&EncryptionConfig::from_json(text)?, "encryption")?;
//! let sealed = keyring.for_subject("orders.new").unwrap().seal(&"hello".into())?;
//! assert_eq!(keyring.open(&Envelope::parse(sealed.bytes())?)?, b"hello");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod cipher;
mod config;
mod derived;
mod envelope;
mod key;
mod keyring;

pub use config::{Algorithm, EncryptionConfig, EncryptionRule, KeyId, KeyVariable};
pub use envelope::{ENVELOPE_KEY, Envelope};
pub use key::{KeySource, decode_base64};
pub use keyring::{Keyring, Sealer};

#[cfg(test)]
mod tests;
