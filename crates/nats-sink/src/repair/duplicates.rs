//! What a sink does with a message that it has already, told from its config without opening it.

use std::fmt;

use nats_sink_model::json::Json;

use crate::config::Destination;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum OnDuplicate {
    Keeps,
    Replaces,
    /// It sends the same key again, and the receiver must know it.
    Delegates,
    Refuses,
    Unknown,
}

#[derive(Clone, Debug)]
pub(super) struct SinkReview {
    /// Such as `audit (file)`.
    pub label: String,
    name: String,
    sink_type: String,
    key: String,
    pub on_duplicate: OnDuplicate,
    pub stores_headers: bool,
    /// Of the messages that share a key, it keeps the newest in whatever order they come.
    keeps_newest: bool,
}

/// The settings by which sinks choose their key.
const KEY_SETTINGS: [&[&str]; 5] = [
    &["filename_strategy"],
    &["key_strategy"],
    &["record_key_strategy"],
    &["external_id_strategy"],
    &["idempotency", "strategy"],
];

impl SinkReview {
    pub fn of(sink: &Destination<'_>) -> Self {
        Self::new(sink.name, sink.sink_type, sink.written)
    }

    fn new(name: &str, sink_type: &str, section: &Json) -> Self {
        let spec = nats_sink_sinks::find(sink_type);
        let schema = spec.map(|spec| (spec.schema)()).unwrap_or_default();
        // What a plugin's settings mean is known only to the plugin.
        let setting = |path: &[&str]| spec.and_then(|_| setting(section, &schema, path));
        let is_off = |path| setting(path).is_some_and(|it| is_false(&it));
        let policy = setting(&["duplicate_policy"]).or_else(|| setting(&["mode"]));
        let key = match section.get("upsert_key").and_then(Json::as_array) {
            Some([_, ..]) => Some("upsert_key".to_owned()),
            _ => KEY_SETTINGS.into_iter().find_map(setting),
        };
        let is_archive = sink_type == "archive";
        let on_duplicate = match policy.as_deref() {
            Some("skip_existing" | "insert_ignore") => OnDuplicate::Keeps,
            Some("overwrite" | "replace" | "upsert" | "merge") => OnDuplicate::Replaces,
            Some("fail" | "fail_existing" | "insert" | "append") => OnDuplicate::Refuses,
            _ if is_archive => OnDuplicate::Keeps,
            _ if key.is_some() && !is_off(&["idempotency", "enabled"]) => OnDuplicate::Delegates,
            _ => OnDuplicate::Unknown,
        };
        let is_bare = |name| setting(&[name]).as_deref() == Some("payload");
        Self {
            label: format!("{name} ({sink_type})"),
            name: name.to_owned(),
            sink_type: sink_type.to_owned(),
            key: key.unwrap_or_else(|| "stream_sequence".into()),
            on_duplicate,
            keeps_newest: setting(&["upsert_key"]).is_some(),
            stores_headers: (is_archive || !is_off(&["include_metadata"]))
                && !is_bare("body_format")
                && !is_bare("object_format"),
        }
    }

    pub fn is_safe(&self) -> bool {
        !matches!(
            self.on_duplicate,
            OnDuplicate::Refuses | OnDuplicate::Unknown
        )
    }

    /// What an operator should know before old messages go to it.
    pub fn warning(&self) -> Option<String> {
        let is_positional = ["stream_sequence", "idempotency_key"].contains(&self.key.as_str());
        let risk = match self.on_duplicate {
            OnDuplicate::Replaces if !is_positional && !self.keeps_newest => {
                "replaces by a key that messages can share, so an old one may overwrite a newer one"
            }
            OnDuplicate::Keeps | OnDuplicate::Replaces => return None,
            OnDuplicate::Delegates => "is safe only if the receiver knows a key that it has seen",
            OnDuplicate::Refuses => "may refuse, or store again, a message that it has already",
            OnDuplicate::Unknown => "has no known way to recognise a message that it has already",
        };
        Some(format!("sink {} {risk}", self.label))
    }

    pub fn to_json(&self) -> Json {
        Json::object([
            ("name", self.name.as_str().into()),
            ("type", self.sink_type.as_str().into()),
            ("key", self.key.as_str().into()),
            ("on_duplicate", self.on_duplicate.as_str().into()),
            ("safe_against_duplicates", self.is_safe().into()),
        ])
    }
}

impl OnDuplicate {
    fn as_str(self) -> &'static str {
        match self {
            Self::Keeps => "skipped",
            Self::Replaces => "replaced",
            Self::Delegates => "left to the receiver",
            Self::Refuses => "refused",
            Self::Unknown => "unknown",
        }
    }
}

impl fmt::Display for SinkReview {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { label, key, .. }, fate) = (self, self.on_duplicate.as_str());
        let verdict = if self.is_safe() { "safe" } else { "NOT safe" };
        write!(
            formatter,
            "{label}, keyed by {key}; {verdict} against duplicates ({fate})"
        )
    }
}

/// The value at `path` as it was written, or else its default, in lower case.
fn setting(written: &Json, schema: &Json, path: &[&str]) -> Option<String> {
    let given = path
        .iter()
        .try_fold(written, |section, key| section.get(key));
    let field = (path.iter()).try_fold(schema, |section, key| section.get("properties")?.get(key));
    Some(match given.or_else(|| field?.get("default"))? {
        Json::String(text) => text.trim().to_lowercase(),
        other => other.to_string(),
    })
}

/// The config has been read, so the text is one of the spellings of a boolean.
fn is_false(text: &str) -> bool {
    text.starts_with(['f', 'n', '0']) || text == "off"
}

#[cfg(test)]
mod tests {
    use super::*;

    fn review(sink_type: &str, written: &str) -> SinkReview {
        SinkReview::new("s", sink_type, &Json::parse(written.as_bytes()).unwrap())
    }

    #[test]
    fn every_built_in_sink_is_safe_with_its_defaults() {
        for spec in nats_sink_sinks::REGISTRY {
            let review = review(spec.name, "{}");
            assert!(review.is_safe(), "{review}");
        }
    }

    #[test]
    fn a_setting_can_make_a_sink_unsafe() {
        for (sink_type, written) in [
            ("file", r#"{"duplicate_policy": "fail"}"#),
            ("s3", r#"{"duplicate_policy": "fail_existing"}"#),
            ("mysql", r#"{"mode": "append"}"#),
            ("http", r#"{"idempotency": {"enabled": "off"}}"#),
        ] {
            assert!(!review(sink_type, written).is_safe(), "{written}");
        }
        let by_id = review("mysql", r#"{"idempotency": {"strategy": "message_id"}}"#);
        assert_eq!(by_id.warning(), None);
        let by_id = review(
            "file",
            r#"{"filename_strategy": "message_id", "duplicate_policy": "overwrite"}"#,
        );
        assert!(by_id.warning().unwrap().contains("may overwrite a newer"));
    }
}
