//! The `encryption` section, which the spool sink shares.

use std::ops::RangeInclusive;

use super::KeySource;
use crate::config::{
    EMPTY_LIST, EnvName, Int, NULL, Reader, Secret, Setting, schema_of_type, trim,
};
use crate::json::Json;
use crate::record::SubjectPattern;
use crate::{choice, section, text};

pub(super) const KEY_BYTES: RangeInclusive<usize> = 32..=32;
pub(super) const GCM_TAG_BYTES: usize = 16;

section! {
    /// Encrypts each payload before it is stored. Subjects, headers and metadata stay readable.
    pub struct EncryptionConfig {
        /// Encrypt the subjects that no rule matches. Rules apply even when this is off.
        enabled: bool = false,
        /// The cipher.
        algorithm: Algorithm = "aes-256-gcm",
        /// A public name for the key, stored in each envelope. At most 128 characters.
        key_id: KeyId = "default",
        /// The 32-byte key, in base64. Prefer `key_b64_env`.
        key_b64: Option<Secret> = NULL,
        /// The environment variable that holds the 32-byte key, in base64.
        key_b64_env: Option<KeyVariable> = NULL,
        /// The size of each nonce. GCM needs at least 8. With CCM, 12 allows payloads under
        /// 16 MiB, and 13 under 64 KiB.
        nonce_size_bytes: Int<7, 13> = 12,
        /// The bytes in a CCM tag. A GCM tag always has 16.
        tag_length: TagLength = 16,
        /// Settings for some subjects. The first rule that matches wins.
        rules: Vec<EncryptionRule> = EMPTY_LIST,
    }
    check = EncryptionConfig::check
}

section! {
    /// Encryption for some subjects. What it leaves out comes from the section around it.
    pub struct EncryptionRule {
        /// The subjects, with `*` and `>` as wildcards.
        subject: SubjectPattern,
        /// `false` stores these subjects in clear.
        enabled: bool = true,
        /// The cipher.
        algorithm: Option<Algorithm> = NULL,
        /// A public name for the key.
        key_id: Option<KeyId> = NULL,
        /// The 32-byte key, in base64. Prefer `key_b64_env`.
        key_b64: Option<Secret> = NULL,
        /// The environment variable that holds the 32-byte key, in base64.
        key_b64_env: Option<KeyVariable> = NULL,
        /// The size of each nonce.
        nonce_size_bytes: Option<Int<7, 13>> = NULL,
        /// The bytes in a CCM tag.
        tag_length: Option<TagLength> = NULL,
    }
}

choice! {
    pub enum Algorithm { Gcm = "aes-256-gcm", Ccm = "aes-256-ccm" }
    normalise = |text: &str| trim(text).to_lowercase().replace('_', "-")
}

text! {
    /// Kept as written, because envelopes are matched to keys by it.
    pub struct KeyId = |text| if trim(text).is_empty() || text.chars().count() > 128 {
        Err("must be 1 to 128 characters, and not blank".into())
    } else {
        Ok(text.to_owned())
    }
}

/// A variable's name that is not blank.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Deref)]
pub struct KeyVariable(EnvName);

impl Setting for KeyVariable {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        let rule = |text: &str| match trim(text) {
            "" => Err("must be the name of an environment variable".to_owned()),
            _ => Ok(text.to_owned()),
        };
        EnvName::read_by(value, reader, rule).map(Self)
    }

    fn effective(&self) -> Json {
        self.0.effective()
    }

    fn schema() -> Json {
        EnvName::schema()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TagLength(usize);

impl TagLength {
    const ALLOWED: [usize; 7] = [4, 6, 8, 10, 12, 14, 16];
}

impl Setting for TagLength {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        match Int::<4, 16>::read(value, &mut Reader::default()).map(Int::usize) {
            Some(bytes) if Self::ALLOWED.contains(&bytes) => Some(Self(bytes)),
            _ => reader.refuse("must be 4, 6, 8, 10, 12, 14 or 16"),
        }
    }

    fn effective(&self) -> Json {
        self.0.into()
    }

    fn schema() -> Json {
        schema_of_type("integer").with("enum", Json::array(Self::ALLOWED))
    }
}

/// The shape of an envelope.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Suite {
    pub algorithm: Algorithm,
    pub nonce_bytes: usize,
    pub tag_bytes: usize,
}

impl EncryptionConfig {
    /// True if payloads on this subject are encrypted. It needs no key.
    pub fn covers(&self, subject: &str) -> bool {
        let rule = self.rules.iter().find(|rule| rule.subject.matches(subject));
        rule.map_or(self.enabled, |rule| rule.enabled)
    }

    pub(super) fn key(&self) -> Option<KeySource<'_>> {
        KeySource::of(self.key_b64.as_ref(), self.key_b64_env.as_deref())
    }

    /// The section's own suite, with the changes that `rule` makes.
    pub(super) fn suite(&self, rule: Option<&EncryptionRule>) -> Suite {
        let algorithm = rule.and_then(|rule| rule.algorithm);
        let algorithm = algorithm.unwrap_or(self.algorithm);
        let nonce = rule.and_then(|rule| rule.nonce_size_bytes);
        let tag = rule.and_then(|rule| rule.tag_length);
        Suite {
            algorithm,
            nonce_bytes: nonce.unwrap_or(self.nonce_size_bytes).usize(),
            tag_bytes: match algorithm {
                Algorithm::Gcm => GCM_TAG_BYTES,
                Algorithm::Ccm => tag.unwrap_or(self.tag_length).0,
            },
        }
    }

    fn check(&mut self, reader: &mut Reader) {
        let variable = self.key_b64_env.as_deref();
        KeySource::check(self.key_b64.as_ref(), variable, Some(KEY_BYTES), reader);
        if self.enabled {
            self.check_usable(None, reader);
        }
        reader.check_each("rules", &self.rules, |rule, reader| {
            let variable = rule.key_b64_env.as_deref();
            KeySource::check(rule.key_b64.as_ref(), variable, Some(KEY_BYTES), reader);
            if rule.enabled {
                self.check_usable(Some(rule), reader);
            }
        });
    }

    fn check_usable(&self, rule: Option<&EncryptionRule>, reader: &mut Reader) {
        let has_key = rule.and_then(EncryptionRule::key).or(self.key()).is_some();
        let advice = "encryption needs a key: set key_b64_env or key_b64";
        reader.require(has_key, "key_b64_env", advice);
        let suite = self.suite(rule);
        reader.require(
            suite.algorithm == Algorithm::Ccm || suite.nonce_bytes >= 8,
            "nonce_size_bytes",
            "must be at least 8 with aes-256-gcm",
        );
    }
}

impl EncryptionRule {
    pub(super) fn key(&self) -> Option<KeySource<'_>> {
        KeySource::of(self.key_b64.as_ref(), self.key_b64_env.as_deref())
    }
}
