//! The `decode` stage: decompresses a body, and turns a binary format into JSON.
//!
//! Each format is read straight into JSON text. A library's tree of values can take a hundred times
//! the memory of its input, and so could not be held to a limit.

mod avro;
mod cbor;
mod compression;
mod config;
mod fault;
mod input;
mod msgpack;
mod output;
mod protobuf;
mod registry;
mod rule;
#[cfg(test)]
mod tests;

use nats_sink_model::record::{ErrorType, Original, Reason, Record, Rejection};

pub use self::config::{DecodeRule, Framing};
use self::fault::Fault;
use self::registry::Schemas;
pub use self::registry::{Answer, Registry, RegistrySettings};
use self::rule::Rule;

const STAGE: &str = "decode";

/// Why a record was left as it is.
#[derive(Debug)]
pub enum Undecoded {
    Rejected(Rejection),
    /// The schema registry gave no answer, which is no fault of the message.
    Unavailable(Reason),
}

pub struct Decoder {
    rules: Vec<Rule>,
    schemas: Schemas,
}

impl Decoder {
    /// Reads the schema files and the registry's secrets. `None` if there are no rules.
    pub fn new(
        rules: &[DecodeRule],
        registry: Option<&dyn RegistrySettings>,
    ) -> Result<Option<Self>, Reason> {
        if rules.is_empty() {
            return Ok(None);
        }
        let load = |(index, rule)| {
            Rule::load(rule).map_err(|(key, problem)| format!("{STAGE}[{index}].{key}: {problem}"))
        };
        let loaded: Result<_, _> = rules.iter().enumerate().map(load).collect();
        let registry = registry.map(|settings| settings.open()).transpose()?;
        Ok(Some(Self {
            rules: loaded?,
            schemas: Schemas::new(registry),
        }))
    }

    /// Replaces the payload as the first matching rule says, unless that has been done. Returns
    /// false if no rule applies. It blocks while it asks the registry for a new schema.
    pub fn apply(&self, record: &mut Record) -> Result<bool, Undecoded> {
        let mut rules = self.rules.iter().enumerate();
        let Some((index, rule)) = rules.find(|(_, rule)| rule.matches(&record.subject)) else {
            return Ok(false);
        };
        if record.is_replaced() {
            return Ok(true);
        }
        if record.sent_size_bytes() == 0 && record.payload_presence().is_omitted() {
            return Ok(false);
        }
        let decoded = rule.decode(record, &self.schemas);
        let decoded = decoded.map_err(|fault| match fault {
            Fault::Unavailable(cause) => Undecoded::Unavailable(cause),
            Fault::Invalid(problem) => {
                let reason = format!("{STAGE}[{index}] cannot decode the message: {problem}");
                let rejection = Rejection::new(ErrorType::Serialization, reason);
                Undecoded::Rejected(rejection.at_stage(STAGE))
            }
        })?;
        if let Some(payload) = decoded {
            let original = if rule.keeps_original() {
                Original::Stored
            } else {
                Original::Dropped
            };
            record.replace_payload(payload, original);
        }
        Ok(true)
    }
}
