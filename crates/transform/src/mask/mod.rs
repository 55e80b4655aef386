//! Removes, redacts or hashes values of a JSON payload, and leaves all its other bytes as they are.

mod config;
mod matcher;
mod path;
mod splice;
#[cfg(test)]
mod tests;

use aws_lc_rs::hmac::{self, HMAC_SHA256};
use nats_sink_model::record::{Payload, PayloadFormat, Reason, Sha256};

pub use self::config::{MaskRule, Method};
use self::matcher::Matcher;
pub use self::path::{Child, MaskPath};

enum Action {
    Remove,
    Redact,
    /// Boxed, so that a move leaves no copy of the key behind.
    Hash(Box<hmac::Key>),
}

impl Action {
    /// It is the same for two rules only if their paths, methods and keys are.
    fn digest(&self, rule: &MaskRule) -> Sha256 {
        let text = format!("mask {} {}", rule.with, rule.path);
        match self {
            Self::Hash(key) => Sha256::of(hmac::sign(key, text.as_bytes()).as_ref()),
            Self::Remove | Self::Redact => Sha256::of(text.as_bytes()),
        }
    }
}

/// What has been done to a payload that comes from a spool.
#[derive(Clone, Copy, Default)]
pub struct History<'a> {
    /// The [`Mask::digests`] of the rules that it has been through, among others.
    pub steps: &'a [Sha256],
    /// A map has run since, and may have put other values where those rules look.
    pub is_reshaped: bool,
}

impl MaskRule {
    /// Whether its path names a value in one of the payloads.
    pub fn finds_any(&self, payloads: &[Payload]) -> bool {
        // Only a removal changes every value that it finds.
        let removal = Mask {
            matcher: Matcher::new(std::slice::from_ref(self)),
            digests: vec![Action::Remove.digest(self)],
            actions: vec![Action::Remove],
        };
        let without = |it: &Payload| splice::masked(&removal, it.bytes(), History::default());
        payloads.iter().any(|it| without(it).flatten().is_some())
    }
}

/// Some rules, with their keys.
pub struct Mask {
    matcher: Matcher,
    /// One for each rule.
    actions: Vec<Action>,
    digests: Vec<Sha256>,
}

impl Mask {
    /// Reads the keys from the environment. `path` is where the rules are in the config, for errors.
    pub fn new(rules: &[MaskRule], path: &str) -> Result<Self, Reason> {
        let action = |(index, rule): (usize, &MaskRule)| -> Result<Action, Reason> {
            let path = format!("{path}[{index}]");
            Ok(match rule.with {
                Method::Remove => Action::Remove,
                Method::Redact => Action::Redact,
                Method::Hash => {
                    let source = rule.key().ok_or_else(|| format!("{path} needs a key"))?;
                    let key = source.load(config::KEY_BYTES, &path)?;
                    Action::Hash(Box::new(hmac::Key::new(HMAC_SHA256, &key)))
                }
            })
        };
        let actions = rules.iter().enumerate().map(action);
        let actions: Vec<Action> = actions.collect::<Result<_, _>>()?;
        let digests = actions.iter().zip(rules).map(|(it, rule)| it.digest(rule));
        Ok(Self {
            matcher: Matcher::new(rules),
            digests: digests.collect(),
            actions,
        })
    }

    /// One for each rule, by which another config can tell that it has the same.
    pub fn digests(&self) -> &[Sha256] {
        &self.digests
    }

    /// `None` if the payload is not JSON, so that nobody can say where its values are.
    pub fn apply(&self, payload: &Payload, history: History<'_>) -> Option<Payload> {
        let masked = match splice::masked(self, payload.bytes(), history)? {
            Some(text) => Payload::from(text),
            None => payload.clone(),
        };
        // This finds repeated keys. The sinks ask for the format anyway, and it is remembered.
        (masked.format() == PayloadFormat::Json).then_some(masked)
    }
}
