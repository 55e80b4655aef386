//! The `advisories` section of the config.

use derive_more::Deref;
use nats_sink_model::config::{Int, List, Reader, Setting};
use nats_sink_model::json::Json;
use nats_sink_model::record::SubjectPattern;
use nats_sink_model::section;

pub(super) const PREFIX: &str = "$JS.EVENT.ADVISORY.";

section! {
    /// Counts the events that JetStream announces. They never decide what happens to a message.
    pub struct AdvisoriesConfig {
        /// The NATS user must be allowed to subscribe to the subjects.
        enabled: bool = false,
        /// Up to 32 different subjects, each starting with `$JS.EVENT.ADVISORY.`.
        subjects: AdvisorySubjects = default_subjects(),
        /// A larger advisory counts as a parse error.
        max_payload_bytes: Int<0, 1_048_576> = 65_536,
        /// Logs the kind of each advisory, and nothing of its content.
        log_events: bool = false,
    }
}

fn default_subjects() -> Json {
    let subjects = [
        "API",
        "API.>",
        "STREAM.CREATED.*",
        "STREAM.DELETED.*",
        "STREAM.MODIFIED.*",
        "STREAM.LEADER_ELECTED.*",
        "STREAM.QUORUM_LOST.*",
        "CONSUMER.CREATED.*.*",
        "CONSUMER.DELETED.*.*",
        "CONSUMER.MODIFIED.*.*",
        "CONSUMER.MAX_DELIVERIES.*.*",
        "CONSUMER.MSG_NAKED.*.*",
        "CONSUMER.MSG_TERMINATED.*.*",
        "CONSUMER.LEADER_ELECTED.*.*",
        "CONSUMER.QUORUM_LOST.*.*",
    ];
    Json::array(subjects.map(|rest| format!("{PREFIX}{rest}")))
}

/// Null stands for the default list.
#[derive(Clone, Debug, PartialEq, Deref)]
#[deref(forward)]
pub struct AdvisorySubjects(Subjects);

type Subjects = List<SubjectPattern, 1, 32>;

impl Setting for AdvisorySubjects {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        let subjects = match value {
            Json::Null => Subjects::read(&default_subjects(), reader)?,
            _ => Subjects::read(value, reader)?,
        };
        let faults_before = reader.faults.len();
        for (index, subject) in subjects.iter().enumerate() {
            let problem = if !subject.starts_with(PREFIX) {
                "must start with $JS.EVENT.ADVISORY."
            } else if subject.chars().count() > 512 {
                "must be at most 512 characters"
            } else if subjects[..index].contains(subject) {
                "is listed twice"
            } else {
                continue;
            };
            reader.refuse_at(index, problem);
        }
        (reader.faults.len() == faults_before).then_some(Self(subjects))
    }

    fn effective(&self) -> Json {
        self.0.effective()
    }

    fn schema() -> Json {
        Option::<Subjects>::schema()
    }
}
