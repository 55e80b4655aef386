//! A stream's settings: as a restore wants them, and as it needs them meanwhile.

use serde_json::{Map, Value, json};

use crate::restored::marker::{self, INGRESS, Marker};

/// The shortest that all servers take.
const DUPLICATE_WINDOW_NS: u64 = 100_000_000;

/// In the words of the JetStream API, with all that a newer server may have.
#[derive(Clone, Debug, Default, serde::Deserialize)]
pub(super) struct Settings(pub Map<String, Value>);

impl Settings {
    pub fn is_on(&self, name: &str) -> bool {
        self.0.get(name) == Some(&Value::Bool(true))
    }

    pub fn is(&self, name: &str, text: &str) -> bool {
        self.0.get(name).and_then(Value::as_str) == Some(text)
    }

    pub fn limit(&self, name: &str) -> Option<u64> {
        self.0.get(name)?.as_u64().filter(|limit| *limit > 0)
    }

    pub fn subjects(&self) -> Vec<&str> {
        let subjects = self.0.get("subjects").and_then(Value::as_array);
        let subjects = subjects.into_iter().flatten();
        subjects.filter_map(Value::as_str).collect()
    }

    /// A null removes a setting.
    pub fn change(&mut self, changes: &Map<String, Value>) {
        self.0.extend(changes.clone());
        self.0.retain(|_, value| !value.is_null());
    }

    /// Leaves out of recorded settings what a restored stream cannot have, and says so.
    pub fn adapt(&mut self, warnings: &mut Vec<String>) {
        let mut warn = |words: &str| warnings.push(words.to_owned());
        self.0.remove("first_seq");
        if self.0.remove("mirror").is_some() {
            self.0.remove("mirror_direct");
            warn("the stream was a mirror, which takes no messages, so it becomes a plain stream");
        }
        if self.0.remove("sources").is_some() {
            warn(
                "the stream's sources are left out, because the server would copy their messages \
                 again. Add them afterwards, each with a start of its own",
            );
        }
        if self.0.remove("allow_msg_counter") == Some(true.into()) {
            warn(
                "the stream held counters, which take only increments, so it becomes a plain \
                 stream of their totals",
            );
        }
        if self.is("retention", "interest") {
            self.0.insert("retention".into(), "limits".into());
            warn(
                "interest retention would drop each message for want of a consumer, so the stream \
                 gets limits retention. Change that once its consumers are back",
            );
        }
    }

    /// The settings for the time of a restore, and those of these that they put off.
    pub fn closed(&self, ingress: &str, must_deny_purges: bool) -> (Self, Map<String, Value>) {
        let changes = [
            ("subjects", json!([format!("{ingress}.>")])),
            // It also fits what an earlier run has left in the server's queue.
            (
                "subject_transform",
                json!({"src": format!("{INGRESS}.*.>"), "dest": ">"}),
            ),
            ("republish", Value::Null),
            ("no_ack", Value::Null),
            ("sealed", Value::Null),
            ("deny_purge", must_deny_purges.into()),
            ("duplicate_window", DUPLICATE_WINDOW_NS.into()),
            // Our headers make a message larger, and fillers would push out messages.
            ("max_msg_size", Value::Null),
            ("max_msgs", Value::Null),
            ("discard_new_per_subject", Value::Null),
            // The server's own markers would take sequences.
            ("subject_delete_marker_ttl", Value::Null),
        ];
        let changes = Map::from_iter(changes.map(|(name, value)| (name.to_owned(), value)));
        let own = |name: &String| (name.clone(), self.0.get(name).cloned().unwrap_or_default());
        let (deferred, mut closed) = (changes.keys().map(own).collect(), self.clone());
        closed.change(&changes);
        (closed, deferred)
    }

    /// As a request to create or update the stream.
    pub fn marked(&self, marker: &Marker) -> Value {
        let mut request = Value::Object(self.0.clone());
        if !request["metadata"].is_object() {
            request["metadata"] = json!({});
        }
        request["metadata"][marker::KEY] = json!(marker).to_string().into();
        request
    }
}
