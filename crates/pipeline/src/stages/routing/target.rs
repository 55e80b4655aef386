//! Where a route sends its records, and how long an ACK waits for each copy.

use derive_more::{Deref, DerefMut};
use nats_sink_model::config::setting::{First, Shape};
use nats_sink_model::config::{
    Int, List, NULL, OneOrMany, Reader, Setting, any_of, schema_of_type,
};
use nats_sink_model::json::{Json, Number};
use nats_sink_model::sink::OptionalWait;
use nats_sink_model::{section, text};

use super::refuse_repeats;

text! {
    /// The name of a route or of a sink.
    pub struct Name = |text| {
        let rule = "must be a name: a letter, then up to 127 letters, digits or any of . _ : -";
        Shape::new(First::Letter, "._:-", 128).check_or(text, rule)
    }
}

section! {
    /// One copy of a message.
    pub struct Target {
        /// The name of a sink in `sinks`.
        sink: Name,
        /// An ACK waits until every required target has committed. An optional copy may be lost.
        required: bool = true,
        /// How long an ACK waits for an optional copy. The default is 100 for local sinks and
        /// 1000 for remote ones.
        minimum_wait_ms: Option<Int<0, 60_000>> = NULL,
        /// When an optional copy is given up. The default is 1000 for local sinks and 5000 for
        /// remote ones.
        timeout_ms: Option<Int<0, 300_000>> = NULL,
    }
    check = Target::check
}

impl Target {
    /// `None` for a required target, and for one whose defaults are not filled in.
    pub fn optional_wait(&self) -> Option<OptionalWait> {
        Some(OptionalWait {
            minimum: self.minimum_wait_ms?.millis(),
            timeout: self.timeout_ms?.millis(),
        })
    }

    /// Fills in the waits that an optional target leaves out.
    pub(super) fn complete(&mut self, defaults: Option<OptionalWait>, reader: &mut Reader) {
        if self.required || self.optional_wait().is_some() {
            return;
        }
        let Some(OptionalWait { minimum, timeout }) = defaults else {
            reader.refuse::<()>(
                "is optional, and no default waits are known for its sink; \
                 set both minimum_wait_ms and timeout_ms",
            );
            return;
        };
        let millis = |wait: std::time::Duration| i64::try_from(wait.as_millis()).ok();
        self.minimum_wait_ms = self.minimum_wait_ms.or(millis(minimum).and_then(Int::new));
        self.timeout_ms = self.timeout_ms.or(millis(timeout).and_then(Int::new));
        self.check(reader);
    }

    fn check(&mut self, reader: &mut Reader) {
        if self.required {
            let rule = r#"applies only with "required": false"#;
            reader.require(self.minimum_wait_ms.is_none(), "minimum_wait_ms", rule);
            reader.require(self.timeout_ms.is_none(), "timeout_ms", rule);
        } else if let Some(OptionalWait { minimum, timeout }) = self.optional_wait()
            && timeout < minimum
        {
            let (minimum, timeout) = (minimum.as_millis(), timeout.as_millis());
            let message = format!("is {timeout}, but must be at least minimum_wait_ms, {minimum}");
            reader.fault("timeout_ms", message);
        }
    }
}

/// A target, or just the name of a required one.
#[derive(Clone, Debug, PartialEq)]
struct TargetOrName(Target);

impl Setting for TargetOrName {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        match value {
            Json::Object(_) => {
                require_plain_waits(value, reader);
                Target::read(value, reader).map(Self)
            }
            Json::String(_) => Some(Self(Target {
                sink: Name::read(value, reader)?,
                required: true,
                minimum_wait_ms: None,
                timeout_ms: None,
            })),
            _ => reader.wrong_type("the name of a sink, or an object", value),
        }
    }

    fn effective(&self) -> Json {
        self.0.effective()
    }

    fn schema() -> Json {
        any_of([schema_of_type("string"), Target::schema()])
    }
}

/// These two are the only numbers that nats-sinks does not coerce.
fn require_plain_waits(target: &Json, reader: &mut Reader) {
    for key in ["minimum_wait_ms", "timeout_ms"] {
        let is_plain = match target.get(key) {
            None | Some(Json::Null) => true,
            Some(wait) => {
                let wait = reader.at(key, |reader| reader.as_number(wait));
                wait.as_number().is_some_and(Number::is_integer)
            }
        };
        let rule = "must be a whole number, with no quotes and no decimal point";
        reader.require(is_plain, key, rule);
    }
}

/// One target or a list of them, with no sink twice.
#[derive(Clone, Debug, PartialEq, Deref, DerefMut)]
#[deref_mut(forward)]
#[deref(forward)]
pub struct Targets(Vec<Target>);

impl Setting for Targets {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        let entries = match value {
            Json::Null => Vec::new(),
            Json::Array(_) => List::<TargetOrName, 0, 64>::read(value, reader)?.to_vec(),
            _ => vec![TargetOrName::read(value, reader)?],
        };
        let targets: Vec<_> = entries.into_iter().map(|entry| entry.0).collect();
        let sinks: Vec<_> = targets.iter().map(|target| &target.sink).collect();
        refuse_repeats(&sinks, "names a sink that is already a target", reader);
        Some(Self(targets))
    }

    fn effective(&self) -> Json {
        self.0.effective()
    }

    fn schema() -> Json {
        OneOrMany::<TargetOrName>::schema()
    }
}
