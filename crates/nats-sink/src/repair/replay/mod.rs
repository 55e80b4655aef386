//! Stores a range of the stream again, beside the worker's own consumer.

pub mod archived;
mod execute;
mod gaps;
mod plan;
mod range;
mod scope;

use nats_sink_jetstream::OpenError;
use nats_sink_model::record::{Sha256, SubjectPattern, Timestamp};
pub use plan::Plan;

use super::When;
use crate::config::{Destination, PipelineConfig};

#[derive(Clone, Copy, Debug)]
pub enum Bound {
    Sequence(u64),
    Time(When),
}

impl Bound {
    pub fn either(sequence: Option<u64>, time: Option<When>) -> Option<Self> {
        sequence.map(Self::Sequence).or(time.map(Self::Time))
    }
}

#[derive(Debug)]
pub struct Request {
    pub start: Bound,
    pub end: Option<Bound>,
    pub max_messages: Option<u64>,
    /// None means the config's.
    pub subjects: Vec<SubjectPattern>,
    pub sink_name: Option<String>,
    /// Forget how far an earlier run of the same request came.
    pub restart: bool,
}

const NAME_DIGITS: usize = 12;

fn name_prefix(config: &PipelineConfig) -> String {
    format!("replay-{:.64}-", config.nats.consumer.as_str())
}

impl Request {
    fn check_order(&self, now: Timestamp) -> Result<(), OpenError> {
        let is_reversed = match (self.start, self.end) {
            (Bound::Sequence(first), Some(Bound::Sequence(last))) => last < first,
            (Bound::Time(first), Some(Bound::Time(last))) => last.as_end(now) < first.as_start(now),
            _ => false,
        };
        if is_reversed {
            let problem = "the end of the replay lies before its start";
            return Err(OpenError::Config(problem.into()));
        }
        Ok(())
    }

    /// The same whenever the same messages are asked for, in the same words, for the same sinks.
    fn consumer_name(
        &self,
        config: &PipelineConfig,
        filters: &[SubjectPattern],
        sinks: &[Destination<'_>],
    ) -> String {
        let Self {
            start,
            end,
            max_messages,
            ..
        } = self;
        let sinks: Vec<_> = sinks
            .iter()
            .map(|it| format!("{it}{}", it.written))
            .collect();
        let words = format!("{start:?} {end:?} {max_messages:?} {filters:?} {sinks:?}");
        let digest = Sha256::of(words.as_bytes());
        let kind = if self.sink_name.is_some() { "one-" } else { "" };
        format!("{}{kind}{digest:.NAME_DIGITS$}", name_prefix(config))
    }
}

/// True for the consumer of a replay to all the sinks of this config.
pub(super) fn stands_in_for_worker(config: &PipelineConfig, consumer: &str) -> bool {
    let digest = consumer.strip_prefix(&name_prefix(config));
    digest.is_some_and(|it| it.len() == NAME_DIGITS && it.bytes().all(|it| it.is_ascii_hexdigit()))
}
