//! Signs as a publisher must.

use aws_lc_rs::hmac;
use aws_lc_rs::signature::Ed25519KeyPair;
use base64::prelude::{BASE64_STANDARD, Engine};
use nats_sink_model::record::{Reason, Record};

use super::config::SignatureAlgorithm;
use super::{MessageAuthenticityConfig, STAGE, signed_document};

impl MessageAuthenticityConfig {
    /// The headers that the rule for the record's subject asks for. `key` is an Ed25519 seed, or an
    /// HMAC secret in place of the rule's own.
    pub fn sign(&self, record: &Record, key: Option<&[u8]>) -> Result<[(&str, String); 3], Reason> {
        let mut rules = self.rules.iter().enumerate();
        let found = rules.find(|(_, rule)| rule.subject.matches(&record.subject));
        let (index, rule) = found
            .filter(|(_, rule)| rule.enabled)
            .ok_or_else(|| format!("no rule of {STAGE} asks for a signature on this subject"))?;
        let path = format!("{STAGE}.rules[{index}]");
        let (source, key_id) = rule.key_and_id(&path)?;
        let document = signed_document(rule.algorithm, key_id, &rule.sorted_fields(), record);
        let with_secret = |secret: &[u8]| {
            let key = hmac::Key::new(hmac::HMAC_SHA256, secret);
            BASE64_STANDARD.encode(hmac::sign(&key, document.as_bytes()))
        };
        let signature = match (rule.algorithm, key) {
            (SignatureAlgorithm::HmacSha256, Some(secret)) => with_secret(secret),
            (SignatureAlgorithm::HmacSha256, None) => {
                with_secret(&source.load(rule.algorithm.key_bytes(), &path)?)
            }
            (SignatureAlgorithm::Ed25519, seed) => {
                let seed = seed.filter(|seed| seed.len() == 32);
                let pair = seed.and_then(|seed| Ed25519KeyPair::from_seed_unchecked(seed).ok());
                let advice = "holds only a public key; give the 32-byte private key with --key-env";
                let pair = pair.ok_or_else(|| format!("{path} {advice}"))?;
                BASE64_STANDARD.encode(pair.sign(document.as_bytes()))
            }
        };
        Ok([
            (&self.algorithm_header, rule.algorithm.to_string()),
            (&self.key_id_header, key_id.to_string()),
            (&self.signature_header, signature),
        ])
    }
}
