//! One entry of `transform.mask`.

use std::ops::RangeInclusive;

use nats_sink_model::config::{EnvName, NULL, Reader, Secret};
use nats_sink_model::encryption::KeySource;
use nats_sink_model::{choice, section};

use super::matcher::Matcher;
use super::{Child, MaskPath};

pub(super) const KEY_BYTES: RangeInclusive<usize> = 16..=1024;

choice! {
    /// Where rules meet at one value, the method that is first here wins.
    #[derive(PartialOrd, Ord)]
    pub enum Method { Remove = "remove", Redact = "redact", Hash = "hash" }
}

section! {
    /// Values that must not be stored.
    pub struct MaskRule {
        /// Where they are, such as `$.customer.email`, `$.cards[*].number`, `$.secrets.*`, or
        /// `$..email` for that key at any depth.
        path: MaskPath,
        /// `remove` leaves the value out, `redact` writes `"***"`, and `hash` writes its
        /// HMAC-SHA-256 in hex.
        with: Method,
        /// The key of `hash`: 16 to 1024 bytes, in base64. Prefer `key_b64_env`.
        key_b64: Option<Secret> = NULL,
        /// The environment variable that holds the key of `hash`, in base64.
        key_b64_env: Option<EnvName> = NULL,
    }
    check = MaskRule::check
}

impl MaskRule {
    pub(super) fn key(&self) -> Option<KeySource<'_>> {
        KeySource::of(self.key_b64.as_ref(), self.key_b64_env.as_ref())
    }

    /// True if this rule leaves nothing at `path` by which two messages could be told apart.
    pub fn erases(&self, path: &[Child<'_>]) -> bool {
        let matcher = Matcher::new(std::slice::from_ref(self));
        let (mut states, mut from) = (matcher.start(|_| true), 0);
        for (depth, child) in path.iter().enumerate() {
            let end = states.len();
            if matcher.enter(&mut states, from, *child).is_some() {
                return self.with != Method::Hash || depth + 1 < path.len();
            }
            from = end;
        }
        path.is_empty() && self.with != Method::Hash
    }

    fn check(&mut self, reader: &mut Reader) {
        let (key, variable) = (self.key_b64.as_ref(), self.key_b64_env.as_ref());
        KeySource::check(key, variable, Some(KEY_BYTES), reader);
        match (self.with, self.key()) {
            (Method::Hash, None) => reader.fault(
                "key_b64_env",
                "is required with \"hash\", because a value can be guessed from a hash that has \
                 no key; `nats-sink keygen --type hmac` makes one",
            ),
            (Method::Remove | Method::Redact, Some(_)) => {
                reader.fault("with", "must be \"hash\" where there is a key");
            }
            _ => {}
        }
    }
}
