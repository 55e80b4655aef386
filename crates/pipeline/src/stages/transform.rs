//! Filters a message, maps its payload, and masks that.

use std::fmt::Display;
use std::sync::Arc;

use nats_sink_model::config::{EMPTY_LIST, List, NULL};
use nats_sink_model::record::{ErrorType, Original, Payload, Reason, Record, Rejection, Sha256};
use nats_sink_model::section;
use nats_sink_transform::jq::{Input, Mapping, Predicate};
use nats_sink_transform::mask::{History, Mask, MaskRule};

use super::Changes;

section! {
    /// Chooses the messages to store, and changes their payloads, in the order filter, map, mask.
    /// An expression is jq, with the payload as `.`, and with `$subject`, `$headers`, `$sequence`
    /// and `$time`.
    pub struct TransformConfig {
        /// An expression. Unless it gives a value other than `false` and `null`, the message is
        /// acknowledged and not stored.
        filter: Option<Predicate> = NULL,
        /// An expression that gives the payload to store, as exactly one value.
        map: Option<Mapping> = NULL,
        /// Values to remove, redact or hash. A payload that is not JSON is then rejected.
        mask: List<MaskRule, 0, 256> = EMPTY_LIST,
    }
}

impl TransformConfig {
    pub fn is_on(&self) -> bool {
        self.filter.is_some() || self.original().is_some()
    }

    pub fn masks(&self) -> bool {
        !self.mask.is_empty()
    }

    /// What is left of the bytes as published. `None` if it does not replace them.
    pub fn original(&self) -> Option<Original> {
        if self.masks() {
            Some(Original::Secret)
        } else {
            self.map.as_ref().map(|_| Original::Dropped)
        }
    }
}

pub(super) enum Passage {
    Kept,
    Filtered(Reason),
}

/// An expression, and the digest by which another config can tell that it has the same.
struct Step<T> {
    expression: T,
    digest: Sha256,
}

impl<T: Clone + Display> Step<T> {
    fn new(name: &str, expression: &T) -> Self {
        Self {
            expression: expression.clone(),
            digest: Sha256::of(format!("{name} {expression}").as_bytes()),
        }
    }
}

pub(super) struct Transform {
    filter: Option<Step<Predicate>>,
    map: Option<Step<Mapping>>,
    mask: Option<Mask>,
    /// Those of all its steps.
    digests: Arc<[Sha256]>,
    filtered: Reason,
    changes: Option<Arc<dyn Changes>>,
}

impl Transform {
    /// Reads the keys of the mask from the environment.
    pub fn new(
        config: &TransformConfig,
        changes: Option<Arc<dyn Changes>>,
    ) -> Result<Self, Reason> {
        let mask = || Mask::new(&config.mask, "transform.mask");
        let mask = config.masks().then(mask).transpose()?;
        let filter = config.filter.as_ref().map(|it| Step::new("filter", it));
        let map = config.map.as_ref().map(|it| Step::new("map", it));
        let mut digests = Vec::from_iter(filter.as_ref().map(|step| step.digest));
        digests.extend(map.as_ref().map(|step| step.digest));
        digests.extend(mask.iter().flat_map(Mask::digests));
        Ok(Self {
            filter,
            map,
            mask,
            digests: digests.into(),
            filtered: "transform.filter does not keep it".into(),
            changes,
        })
    }

    /// `earlier` is what the stages before it said. Under a mask, a record that does not pass loses
    /// its payload, because the ledger would note a digest of it. Its dead letter keeps it.
    pub fn apply(
        &self,
        record: &mut Record,
        earlier: Result<(), Rejection>,
    ) -> Result<Passage, Rejection> {
        let passage = earlier.and_then(|()| self.run_steps(record));
        let is_kept = matches!(passage, Ok(Passage::Kept));
        if self.mask.is_some() && !is_kept && !record.is_sealed() {
            record.replace_payload(Payload::default(), Original::Secret);
        }
        passage
    }

    /// A record from a spool skips the steps that it has been through. A second time, a filter could
    /// miss what the map has removed, a map would compute on its own result, and a mask hash a hash.
    fn run_steps(&self, record: &mut Record) -> Result<Passage, Rejection> {
        let done = record.transform_steps().to_vec();
        let is_due = |digest: &Sha256| !done.contains(digest);
        if let Some(filter) = self.filter.as_ref().filter(|step| is_due(&step.digest)) {
            let holds = filter.expression.holds(Input::of(record));
            if !holds.map_err(|failure| refusal("filter", failure))? {
                return Ok(Passage::Filtered(self.filtered.clone()));
            }
        }
        let map = self.map.as_ref().filter(|step| is_due(&step.digest));
        let mask = self.mask.as_ref();
        let mask = mask.filter(|mask| map.is_some() || mask.digests().iter().any(is_due));
        if map.is_none() && mask.is_none() {
            return Ok(Passage::Kept);
        }
        if record.is_sealed() {
            let advice = "it was spooled encrypted; give this config's encryption the same key";
            return Err(refusal(if map.is_some() { "map" } else { "mask" }, advice));
        }
        // A headers-only consumer has left nothing to change.
        if record.payload().is_empty() && record.payload_presence().is_omitted() {
            return Ok(Passage::Kept);
        }
        if let Some(map) = map {
            let mapped = map.expression.apply(Input::of(record));
            let mapped: Payload = mapped.map_err(|failure| refusal("map", failure))?.into();
            self.check_placeholders(record, &mapped)?;
            record.replace_payload(mapped, Original::Dropped);
        }
        if let Some(mask) = mask {
            let history = History {
                steps: &done,
                is_reshaped: map.is_some(),
            };
            let masked = match record.payload() {
                empty if empty.is_empty() => Some(Payload::default()),
                payload => mask.apply(payload, history),
            };
            let fault = "the payload is not JSON or repeats a key, so its values cannot be found";
            let masked = masked.ok_or_else(|| refusal("mask", fault))?;
            record.replace_payload(masked, Original::Secret);
        }
        // What was masked before a map says nothing of its result.
        record.set_transform_steps(if done.is_empty() || map.is_some() {
            Arc::clone(&self.digests)
        } else {
            let new = self.digests.iter().copied().filter(is_due);
            done.iter().copied().chain(new).collect()
        });
        Ok(Passage::Kept)
    }

    /// What a map makes of a placeholder would overwrite the value that it stands for.
    fn check_placeholders(&self, record: &Record, mapped: &Payload) -> Result<(), Rejection> {
        let changes = self.changes.as_ref();
        let Some(column) = changes.and_then(|it| it.lost_placeholder(record, mapped)) else {
            return Ok(());
        };
        let fault = format!(
            "it changes Debezium's placeholder for the unchanged value of {column}. Leave that as \
             it is, or give the source table REPLICA IDENTITY FULL"
        );
        Err(refusal("map", fault))
    }
}

fn refusal(step: &str, fault: impl Display) -> Rejection {
    let reason = format!("transform.{step} refused the message: {fault}");
    Rejection::new(ErrorType::Validation, reason).at_stage("transform")
}
