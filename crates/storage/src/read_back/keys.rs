//! The keys with which a reader opens what is encrypted.

use nats_sink_model::config::Setting;
use nats_sink_model::encryption::{EncryptionConfig, Envelope, Keyring};
use nats_sink_model::json::Json;
use nats_sink_model::record::{Reason, Sha256};

/// Keys of any generation, each under its `key_id`.
#[derive(Debug, Default)]
pub struct Keys {
    keyrings: Vec<Keyring>,
    /// The flag that takes a key, which errors name, if they come from a command line.
    pub flag: Option<&'static str>,
}

impl Keys {
    /// `setting` is the one of `encryption` that `value` is for.
    pub fn add(&mut self, id: &str, setting: &str, value: &str) -> Result<(), Reason> {
        let section = Json::object([
            ("enabled", true.into()),
            ("key_id", id.into()),
            (setting, value.into()),
        ]);
        let section = EncryptionConfig::from_json(&section.to_string()).map_err(Reason::new)?;
        self.keyrings.push(Keyring::new(&section, "encryption")?);
        Ok(())
    }

    /// The keys of a config's `encryption`. They need not be at hand if others were added.
    pub fn add_configured(&mut self, config: &EncryptionConfig) -> Result<(), Reason> {
        match Keyring::new(config, "encryption") {
            Ok(keyring) if config.enabled || !config.rules.is_empty() => {
                self.keyrings.push(keyring);
            }
            Err(cause) if self.is_empty() => return Err(cause),
            _ => {}
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.keyrings.is_empty()
    }

    pub fn open(&self, envelope: &Envelope) -> Result<Vec<u8>, Reason> {
        let mut keyrings = self.keyrings.iter();
        let opened = keyrings.find_map(|keyring| keyring.open(envelope).ok());
        opened.ok_or_else(|| {
            let advice = match self.flag {
                Some(flag) => format!("give its key as {flag} {}=ENV_NAME", envelope.key_id),
                None => format!("add the key {}", envelope.key_id),
            };
            Reason::new(format_args!(
                "it does not decrypt: {advice}; if that was done, the key is another or the \
                 envelope was altered"
            ))
        })
    }

    /// True if one of the keys is meant for this envelope.
    pub fn has_key_of(&self, envelope: &Envelope) -> bool {
        let mut keyrings = self.keyrings.iter();
        keyrings.any(|keyring| keyring.named(&envelope.key_id).next().is_some())
    }

    /// True if `keyed` stands for `plain` under one of the keys.
    pub fn is_keyed_digest(&self, keyed: Sha256, plain: Sha256) -> bool {
        let mut sealers = self.keyrings.iter().flat_map(Keyring::sealers);
        sealers.any(|sealer| sealer.keyed_digest(plain) == keyed)
    }
}
