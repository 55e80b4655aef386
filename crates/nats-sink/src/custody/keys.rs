//! Making keys, and reading those that a command line names.

use std::ops::RangeInclusive;
use std::str::FromStr;

use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use base64::prelude::{BASE64_STANDARD, Engine};
use nats_sink_model::config::EnvName;
use nats_sink_model::encryption::decode_base64;
use nats_sink_model::json::Json;
use nats_sink_model::record::Reason;
use nats_sink_storage::read_back::Keys;
use zeroize::Zeroizing;

const KEY_BYTES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum KeyType {
    /// For `encryption`.
    #[value(name = "aes-256")]
    Aes256,
    /// For `message_authenticity` with hmac-sha256.
    Hmac,
    /// For the ledger, and for `message_authenticity` with ed25519.
    Ed25519,
}

/// `key_b64`, and for Ed25519 `public_key_b64`.
pub fn generate(key_type: KeyType) -> Result<Json, Reason> {
    let mut key = Zeroizing::new([0; KEY_BYTES]);
    aws_lc_rs::rand::fill(&mut *key).map_err(|_| "the system gave no random bytes")?;
    let printed = Json::object([("key_b64", BASE64_STANDARD.encode(&key[..]).into())]);
    Ok(match key_type {
        KeyType::Ed25519 => {
            let public = SigningKey::from_seed(&*key)?.public();
            printed.with("public_key_b64", public.to_base64())
        }
        KeyType::Aes256 | KeyType::Hmac => printed,
    })
}

/// `setting` is the flag or config path that names the variable, for the error.
pub fn from_environment(
    name: &EnvName,
    setting: &str,
    size_bytes: RangeInclusive<usize>,
) -> Result<Zeroizing<Vec<u8>>, Reason> {
    let text = name.secret(setting)?;
    let key = decode_base64(text.expose().trim()).map(Zeroizing::new);
    let advice = "does not hold a key; `nats-sink keygen` prints one as key_b64";
    key.filter(|key| size_bytes.contains(&key.len()))
        .ok_or_else(|| format!("the environment variable that {setting} names {advice}").into())
}

/// From each `--key ID=ENV_NAME`.
pub fn encryption_keys(options: &[String]) -> Result<Keys, Reason> {
    const ADVICE: &str = "--key must be ID=ENV_NAME: a key_id, and the variable that holds its key";
    let mut keys = Keys::default();
    keys.flag = Some("--key");
    for option in options {
        let pair = option.rsplit_once('=').filter(|(_, name)| !name.is_empty());
        let (id, variable) = pair.ok_or(ADVICE)?;
        from_environment(&EnvName::new(variable)?, "--key", KEY_BYTES..=KEY_BYTES)?;
        keys.add(id, "key_b64_env", variable).map_err(|_| ADVICE)?;
    }
    Ok(keys)
}

pub struct SigningKey(Ed25519KeyPair);

impl SigningKey {
    pub fn from_environment(name: &EnvName, setting: &str) -> Result<Self, Reason> {
        Self::from_seed(&from_environment(name, setting, KEY_BYTES..=KEY_BYTES)?)
    }

    pub fn from_seed(seed: &[u8]) -> Result<Self, Reason> {
        let pair = Ed25519KeyPair::from_seed_unchecked(seed);
        Ok(Self(pair.map_err(|_| "the key is not an Ed25519 seed")?))
    }

    pub fn public(&self) -> PublicKey {
        let mut key = [0; KEY_BYTES];
        key.copy_from_slice(self.0.public_key().as_ref());
        PublicKey(key)
    }

    /// In base64.
    pub(super) fn sign(&self, message: &[u8]) -> String {
        BASE64_STANDARD.encode(self.0.sign(message))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PublicKey([u8; KEY_BYTES]);

impl PublicKey {
    pub fn to_base64(self) -> String {
        BASE64_STANDARD.encode(self.0)
    }

    pub(super) fn has_signed(&self, message: &[u8], signature_b64: &str) -> bool {
        let key = UnparsedPublicKey::new(&ED25519, self.0);
        let signature = BASE64_STANDARD.decode(signature_b64);
        signature.is_ok_and(|signature| key.verify(message, &signature).is_ok())
    }
}

impl FromStr for PublicKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let key = decode_base64(text.trim()).and_then(|bytes| bytes.try_into().ok());
        key.map(Self)
            .ok_or("it must be the base64 of 32 bytes: the public_key_b64 of keygen")
    }
}
