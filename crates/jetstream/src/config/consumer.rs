//! The `consumer_management` section.

use std::time::Duration;

use nats_sink_model::config::setting::{First, Shape, has_controls, has_repeats};
use nats_sink_model::config::{
    EMPTY_LIST, Int, List, Map, NULL, PositiveFloat, Reader, Setting, empty_object,
};
use nats_sink_model::json::Json;
use nats_sink_model::record::SubjectPattern;
use nats_sink_model::{choice, section, text};

section! {
    /// How the consumer is found or made. A setting left null is the server's to choose, and is
    /// not compared with a consumer that exists.
    pub struct ConsumerConfig {
        /// `bind_only` needs the consumer to exist. `create_if_missing` makes it if it doesn't.
        /// Both refuse one that differs from this section. `reconcile` updates its limits instead.
        mode: ConsumerMode = "create_if_missing",
        /// The subjects to read, each within `nats.subject`, which is the filter if there are none.
        /// More than one needs nats-server 2.10.
        filter_subjects: Option<List<SubjectPattern, 0, 64>> = EMPTY_LIST,
        /// Where in the stream a new consumer starts.
        deliver_policy: DeliverPolicy = "all",
        /// `original` delivers messages at the pace at which they were published.
        replay_policy: ReplayPolicy = "instant",
        /// How long the server waits for an ACK before it delivers the message again.
        ack_wait_seconds: Option<PositiveFloat<86_400>> = NULL,
        /// How often the server delivers a message before it gives up on it.
        max_deliver: Option<Int<1, 1_000_000>> = NULL,
        /// The ACK wait of each delivery in turn, in place of `ack_wait_seconds`. It needs a
        /// `max_deliver` of at least its length.
        backoff_seconds: Option<List<BackoffStep, 1, 128>> = NULL,
        /// The most unacknowledged messages, across all workers. At the limit, deliveries stop.
        max_ack_pending: Option<Int<1, 1_000_000>> = NULL,
        /// The most open pull requests, across all workers.
        max_waiting: Option<Int<1, 1_000_000>> = NULL,
        /// Deliver headers without payloads.
        headers_only: Option<bool> = NULL,
        /// How many servers keep the consumer's state. 0 means as many as keep the stream.
        num_replicas: Option<Int<0, 5>> = NULL,
        /// Keep the consumer's state in memory, so that a server restart loses it.
        memory_storage: Option<bool> = NULL,
        /// Up to 32 notes to keep on the consumer. Keys that suggest a secret are refused.
        metadata: Option<Map<MetadataValue>> = empty_object(),
    }
    check = ConsumerConfig::check
}

const MOST_METADATA_KEYS: usize = 32;
const SECRET_WORDS: [&str; 11] = [
    "cert_file",
    "credentials",
    "creds",
    "key_b64",
    "key_file",
    "key_material",
    "nkey_seed",
    "password",
    "private_key",
    "secret",
    "token",
];

impl ConsumerConfig {
    pub fn filters(&self) -> &[SubjectPattern] {
        self.filter_subjects.as_deref().unwrap_or_default()
    }

    fn check(&mut self, reader: &mut Reader) {
        if self.filter_subjects.is_none() {
            self.filter_subjects = List::read(&EMPTY_LIST, reader);
        }
        let repeats = has_repeats(self.filters());
        reader.require(!repeats, "filter_subjects", "must not repeat a subject");
        self.check_backoff(reader);
        reader.at("metadata", |reader| {
            check_metadata_keys(self.metadata.get_or_insert_default(), reader);
        });
    }

    fn check_backoff(&self, reader: &mut Reader) {
        let Some(steps) = &self.backoff_seconds else {
            return;
        };
        reader.require(
            self.ack_wait_seconds.is_none(),
            "backoff_seconds",
            "replaces ack_wait_seconds, so set only one of them",
        );
        match self.max_deliver {
            None => reader.fault("max_deliver", "is required with backoff_seconds"),
            Some(deliveries) => reader.require(
                steps.len() <= deliveries.usize(),
                "backoff_seconds",
                "must have no more steps than max_deliver",
            ),
        }
    }
}

fn check_metadata_keys(metadata: &Map<MetadataValue>, reader: &mut Reader) {
    if metadata.len() > MOST_METADATA_KEYS {
        reader.refuse::<()>(format!("must hold at most {MOST_METADATA_KEYS} keys"));
    }
    for key in metadata.keys() {
        let lower_case = key.to_ascii_lowercase();
        let problem = if !Shape::new(First::Letter, "._:/-", 128).fits(key) {
            "a key must start with a letter, and be at most 128 letters, digits and ._:/-"
        } else if SECRET_WORDS.iter().any(|word| lower_case.contains(word)) {
            "the key suggests a secret, and whoever may inspect the consumer can read its metadata"
        } else {
            continue;
        };
        reader.refuse_at(key.as_str(), problem);
    }
}

text! {
    pub struct MetadataValue = |text| {
        if text.chars().count() > 512 {
            Err("must be at most 512 characters".into())
        } else if text.trim() != text || has_controls(text) {
            Err("must have no control characters, and no white space at either end".into())
        } else {
            Ok(text.to_owned())
        }
    }
}

/// Seconds. Unlike other numbers in a config, nats-sinks does not take these as text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BackoffStep(PositiveFloat<604_800>);

impl BackoffStep {
    pub fn duration(self) -> Duration {
        self.0.seconds()
    }
}

impl Setting for BackoffStep {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        match reader.as_number(value) {
            Json::Number(_) => Setting::read(value, reader).map(Self),
            _ => reader.wrong_type("a number", value),
        }
    }

    fn effective(&self) -> Json {
        self.0.effective()
    }

    fn schema() -> Json {
        PositiveFloat::<604_800>::schema()
    }
}

choice! {
    pub enum ConsumerMode {
        BindOnly = "bind_only",
        CreateIfMissing = "create_if_missing",
        Reconcile = "reconcile",
    }
}

choice! {
    pub enum DeliverPolicy {
        All = "all",
        Last = "last",
        New = "new",
        LastPerSubject = "last_per_subject",
    }
}

choice! {
    pub enum ReplayPolicy { Instant = "instant", Original = "original" }
}
