//! What we want of a consumer, and how one that exists differs from that.

use std::time::Duration;

use nats_sink_model::sink::Gather;
use serde_json::{Map, Value, json};

use super::Settings;
use crate::config::{ConsumerConfig, ConsumerMode, PushConfig, Sections};

/// The server allows flow control only together with heartbeats.
const FLOW_CONTROL_HEARTBEAT: Duration = Duration::from_secs(5);

/// What the server gives a consumer that asks for nothing.
const USUAL_PENDING_LIMIT: u64 = 1000;
const USUAL_ACK_WAIT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub(crate) struct Definition {
    /// A consumer must agree with each of these.
    required: Settings,
    /// Given to a new consumer, and not asked of one that exists.
    initial: Map<String, Value>,
    /// The pending limit is our choice and not the user's, so it gives way to the server's cap.
    pending_limit_is_ours: bool,
    /// A consumer with a lower pending limit than the required one will do.
    takes_lower_pending_limit: bool,
}

/// One setting in which a consumer differs, in the units of the config.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
#[display("{} (wanted {wanted}, found {found})", field.name)]
pub(crate) struct Drift {
    field: Field,
    wanted: Value,
    found: Value,
}

impl Drift {
    pub fn can_be_reconciled(&self) -> bool {
        self.field.change == Change::Update
    }

    /// The config does not say either way, so it is not ours to change.
    pub fn is_unasked_headers_only(&self) -> bool {
        self.field.key == "headers_only" && self.wanted.is_null()
    }

    /// True if ACKs or subjects would not mean what we take them to.
    pub fn is_unsafe(&self) -> bool {
        matches!(
            self.field.key,
            "ack_policy" | "filter_subjects" | "deliver_subject"
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Field {
    /// In the config.
    name: &'static str,
    /// On the server.
    key: &'static str,
    kind: Kind,
    change: Change,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Text,
    Flag,
    Count,
    Seconds,
    Filters,
    Backoff,
    Metadata,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Change {
    Update,
    /// The server cannot update it, or an update could skip messages.
    NewConsumer,
}

#[rustfmt::skip]
const FIELDS: [Field; 17] = {
    use Change::{NewConsumer, Update};
    const fn field(name: &'static str, key: &'static str, kind: Kind, change: Change) -> Field {
        Field { name, key, kind, change }
    }
    [
        field("ack_policy", "ack_policy", Kind::Text, NewConsumer),
        field("filter_subjects", "filter_subjects", Kind::Filters, NewConsumer),
        field("deliver_policy", "deliver_policy", Kind::Text, NewConsumer),
        field("replay_policy", "replay_policy", Kind::Text, NewConsumer),
        field("ack_wait_seconds", "ack_wait", Kind::Seconds, Update),
        field("max_deliver", "max_deliver", Kind::Count, Update),
        field("backoff_seconds", "backoff", Kind::Backoff, Update),
        field("max_ack_pending", "max_ack_pending", Kind::Count, Update),
        field("max_waiting", "max_waiting", Kind::Count, NewConsumer),
        field("headers_only", "headers_only", Kind::Flag, Update),
        field("num_replicas", "num_replicas", Kind::Count, Update),
        field("memory_storage", "mem_storage", Kind::Flag, NewConsumer),
        field("metadata", "metadata", Kind::Metadata, Update),
        field("push_consumer.deliver_subject", "deliver_subject", Kind::Text, NewConsumer),
        field("push_consumer.deliver_group", "deliver_group", Kind::Text, NewConsumer),
        field("push_consumer.flow_control", "flow_control", Kind::Flag, NewConsumer),
        field("push_consumer.idle_heartbeat_seconds", "idle_heartbeat", Kind::Seconds, NewConsumer),
    ]
};

impl Field {
    /// One form for all the ways in which servers and clients spell the same value.
    fn read(self, settings: &Settings) -> Value {
        // To the microsecond, because clients round a fraction of a second differently.
        let seconds = |time: Duration| (time.as_secs_f64() * 1e6).round() / 1e6;
        match self.kind {
            Kind::Text => settings.text(self.key).into(),
            Kind::Flag => settings.flag(self.key).into(),
            Kind::Count => settings.0.get(self.key).cloned().unwrap_or(0.into()),
            Kind::Seconds => settings.duration(self.key).map(seconds).into(),
            Kind::Filters => settings.effective_filters().into(),
            Kind::Backoff => settings.backoff().into_iter().map(seconds).collect(),
            Kind::Metadata => settings.metadata().into(),
        }
    }
}

/// Never 0, which would ask for the server's default.
fn nanos(time: Duration) -> u64 {
    u64::try_from(time.as_nanos()).unwrap_or(u64::MAX).max(1)
}

impl Definition {
    pub fn configured(sections: &Sections<'_>) -> Self {
        let mut definition = Self::pull(sections.consumer, &sections.nats.subject);
        if sections.push.enabled {
            definition.make_push(sections.push, sections.consumer.mode);
        }
        if let Some(gather) = sections.gather {
            definition.leave_room_for(gather);
        }
        if let Some(messages) = sections.delivery.pending_limit_for_backlog() {
            definition.raise_initial_pending_limit(messages);
        }
        definition
    }

    /// One commit fills while another is written, and the wait for it uses up no ACK wait.
    fn leave_room_for(&mut self, gather: Gather) {
        self.raise_initial_pending_limit(gather.max_records.saturating_mul(2));
        if self.required.backoff().is_empty() {
            let ack_wait = nanos(gather.max_age.saturating_add(USUAL_ACK_WAIT));
            self.initial.insert("ack_wait".into(), ack_wait.into());
        }
    }

    fn raise_initial_pending_limit(&mut self, messages: usize) {
        let before = self.initial.get("max_ack_pending").and_then(Value::as_u64);
        let limit = before.unwrap_or(USUAL_PENDING_LIMIT).max(messages as u64);
        self.initial.insert("max_ack_pending".into(), limit.into());
        self.pending_limit_is_ours |= self.required.limit("max_ack_pending").is_none();
    }

    /// Requires this pending limit, unless the server has a lower cap.
    pub fn wish_for_pending_limit(&mut self, messages: usize) {
        self.require("max_ack_pending", messages);
        self.pending_limit_is_ours = true;
    }

    /// Leaves the pending limit to the server. False if it was not ours to give up.
    pub fn give_up_pending_limit(&mut self) -> bool {
        if self.pending_limit_is_ours {
            self.required.0.remove("max_ack_pending");
            self.initial.remove("max_ack_pending");
        }
        std::mem::take(&mut self.pending_limit_is_ours)
    }

    fn pull(config: &ConsumerConfig, subject: &str) -> Self {
        let filters = match config.filters() {
            [] => vec![subject],
            filters => filters.iter().map(|filter| filter.as_str()).collect(),
        };
        let backoff = config
            .backoff_seconds
            .as_ref()
            .map(|steps| Value::from_iter(steps.iter().map(|step| nanos(step.duration()))));
        let metadata = config
            .metadata
            .as_ref()
            .filter(|notes| !notes.is_empty())
            .map(|notes| Value::from_iter(notes.iter().map(|(key, note)| (key, note.as_str()))));
        let settings = json!({
            "filter_subjects": filters,
            "deliver_policy": config.deliver_policy.as_str(),
            "replay_policy": config.replay_policy.as_str(),
            "ack_wait": config.ack_wait_seconds.map(|wait| nanos(wait.seconds())),
            "max_deliver": config.max_deliver.map(|most| most.get()),
            "backoff": backoff,
            "max_ack_pending": config.max_ack_pending.map(|most| most.get()),
            "max_waiting": config.max_waiting.map(|most| most.get()),
            "headers_only": config.headers_only,
            "num_replicas": config.num_replicas.map(|count| count.get()),
            "mem_storage": config.memory_storage,
            "metadata": metadata,
        });
        Self::of(settings, Value::Null)
    }

    /// A pull consumer with explicit ACKs. Both objects are under the server's keys, and a null
    /// leaves a setting to the server.
    pub fn of(required: Value, initial: Value) -> Self {
        let given = |settings: Value| {
            let mut members = settings.as_object().cloned().unwrap_or_default();
            members.retain(|_, value| !value.is_null());
            members
        };
        let mut definition = Self {
            required: Settings(given(required)),
            initial: given(initial),
            pending_limit_is_ours: false,
            takes_lower_pending_limit: false,
        };
        definition.require("ack_policy", "explicit");
        definition.require("deliver_subject", Value::Null);
        definition
    }

    fn make_push(&mut self, config: &PushConfig, mode: ConsumerMode) {
        self.require("deliver_subject", config.deliver_subject.as_deref());
        self.require("deliver_group", config.deliver_group.as_deref());
        self.require("flow_control", config.flow_control);
        if self.required.limit("max_ack_pending").is_none() {
            self.wish_for_pending_limit(config.pending_msgs_limit.usize());
            self.takes_lower_pending_limit = mode != ConsumerMode::Reconcile;
        }
        if let Some(heartbeat) = config.idle_heartbeat_seconds {
            self.require("idle_heartbeat", nanos(heartbeat.seconds()));
        } else if config.flow_control {
            let heartbeat = nanos(FLOW_CONTROL_HEARTBEAT).into();
            self.initial.insert("idle_heartbeat".into(), heartbeat);
        }
    }

    /// Gives a new consumer one more setting, under the server's key.
    pub fn initially(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.initial.insert(key.into(), value.into());
        self
    }

    fn require(&mut self, key: &str, value: impl Into<Value>) {
        self.required.0.insert(key.into(), value.into());
    }

    /// The server removes it once nobody has used it for `lifetime`.
    pub fn temporary(mut self, lifetime: Duration) -> Self {
        let lifetime = nanos(lifetime).into();
        self.initial.insert("inactive_threshold".into(), lifetime);
        self
    }

    /// Leaves the lifetime to the stream's consumer limits. False if there is none to give up.
    pub fn give_up_lifetime(&mut self) -> bool {
        let lifetime = self.initial.get_mut("inactive_threshold");
        lifetime.is_some_and(|lifetime| !lifetime.take().is_null())
    }

    pub fn is_temporary(&self) -> bool {
        self.initial.contains_key("inactive_threshold")
    }

    pub fn filters(&self) -> Vec<&str> {
        self.required.filters()
    }

    /// A setting that servers before 2.10 accept and then drop.
    pub fn needs_server_2_10(&self) -> Option<&'static str> {
        if self.filters().len() > 1 {
            Some("several filter_subjects")
        } else {
            (!self.required.metadata().is_empty()).then_some("metadata")
        }
    }

    pub fn drift(&self, found: &Settings) -> Vec<Drift> {
        let compare = |field: Field| {
            let wanted = if self.required.0.contains_key(field.key) {
                field.read(&self.required)
            } else if field.key == "headers_only" && found.flag(field.key) {
                // Payloads are left out only where the config asks for that.
                Value::Null
            } else {
                return None;
            };
            let found = field.read(found);
            Some(Drift {
                field,
                wanted,
                found,
            })
        };
        let compared = FIELDS.into_iter().filter_map(compare);
        compared.filter(|one| !self.accepts(one)).collect()
    }

    fn accepts(&self, difference: &Drift) -> bool {
        let Drift { wanted, found, .. } = difference;
        match difference.field.key {
            _ if wanted == found => true,
            // The config cannot name a start, so `all` means all from the consumer's own.
            "deliver_policy" => {
                wanted == "all" && (found == "by_start_sequence" || found == "by_start_time")
            }
            "max_ack_pending" if self.takes_lower_pending_limit => found
                .as_u64()
                .is_some_and(|found| found > 0 && Some(found) < wanted.as_u64()),
            _ => false,
        }
    }

    pub fn for_creation(&self, name: &str) -> Settings {
        let mut settings = self.initial.clone();
        settings.extend(self.required.0.clone());
        settings.retain(|_, value| !value.is_null());
        // Every server knows the singular, and a permission can be tied to it.
        if let [filter] = self.filters()[..] {
            settings.remove("filter_subjects");
            settings.insert("filter_subject".into(), filter.into());
        }
        settings.insert("name".into(), name.into());
        if !self.is_temporary() {
            settings.insert("durable_name".into(), name.into());
        }
        Settings(settings)
    }

    /// `found`, changed only where it has drifted.
    pub fn for_update(&self, found: &Settings) -> Settings {
        let mut settings = found.0.clone();
        for Drift { field, .. } in self.drift(found) {
            if field.key == "ack_wait" {
                // A BackOff would overrule it.
                settings.remove("backoff");
            }
            let wanted = self.required.0.get(field.key).cloned();
            settings.extend(wanted.map(|wanted| (field.key.into(), wanted)));
        }
        Settings(settings)
    }
}

#[cfg(test)]
mod tests {
    use nats_sink_model::config::Setting;

    use super::*;

    fn drift(config: &str, found: Value) -> Vec<String> {
        let definition = Definition::pull(&ConsumerConfig::from_json(config).unwrap(), "a.>");
        let mut settings = definition.for_creation("c");
        settings.0.extend(found.as_object().unwrap().clone());
        let drift = definition.drift(&settings);
        drift.iter().map(Drift::to_string).collect()
    }

    #[test]
    fn other_spellings_of_the_same_settings_are_not_drift() {
        let config = r#"{"filter_subjects": ["a.b", "a.c"], "ack_wait_seconds": 4.35,
            "headers_only": false, "num_replicas": 0, "metadata": {"team": "x"}}"#;
        let found = json!({
            "filter_subjects": ["a.c", "a.b"], "ack_wait": 4_349_999_999_u64, "headers_only": null,
            "metadata": {"team": "x", "_nats.ver": "2.11.0"}, "max_deliver": 3,
        });
        assert_eq!(drift(config, found), [""; 0]);
    }

    #[test]
    fn drift_is_told_in_the_names_and_units_of_the_config() {
        let found =
            json!({"filter_subject": "", "backoff": [1_000_000_000], "deliver_subject": "d"});
        assert_eq!(
            drift(r#"{"max_deliver": 3, "backoff_seconds": [1, 2.5]}"#, found),
            [
                r#"filter_subjects (wanted ["a.>"], found [">"])"#,
                "backoff_seconds (wanted [1.0,2.5], found [1.0])",
                r#"push_consumer.deliver_subject (wanted null, found "d")"#,
            ]
        );
    }
}
