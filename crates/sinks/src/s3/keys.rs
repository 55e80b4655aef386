//! The keys of objects. The usual ones are those of nats-sinks.

use nats_sink_model::record::{ErrorType, Record, Rejection};
use nats_sink_storage::keyed::KeyStrategy;
use unicode_properties::{GeneralCategoryGroup, UnicodeGeneralCategory};

use super::unkeyed_names::KEYED_MARK;
use super::{MetadataMode, S3Config};

const PUNCTUATION: [char; 3] = ['.', '_', '-'];

impl S3Config {
    /// What every key starts with.
    pub fn key_start(&self) -> String {
        let folder = self.prefix.as_ref().map(|prefix| format!("{prefix}/"));
        let label = self.key_prefix.as_ref().map(|label| format!("{label}:"));
        let kind = self.key_strategy.as_str().replace('_', "-");
        [folder.unwrap_or_default(), label.unwrap_or_default(), kind].concat() + "/"
    }

    pub(super) fn key(&self, record: &Record) -> Result<String, Rejection> {
        let origin = &record.origin;
        let mut name = match self.key_strategy {
            KeyStrategy::IdempotencyKey => clean(&record.idempotency_key().to_string()),
            KeyStrategy::StreamSequence => {
                format!("{}/{}", clean(&origin.stream), origin.stream_sequence)
            }
            KeyStrategy::MessageId => clean(record.message_id().ok_or_else(|| {
                let reason =
                    "key_strategy is message_id, but the message has no Nats-Msg-Id header";
                Rejection::new(ErrorType::Serialization, reason)
            })?),
            KeyStrategy::PayloadSha256 => {
                let mark = if record.is_sealed() { KEYED_MARK } else { "" };
                format!("{}/{mark}{}", clean(&record.subject), record.sent_sha256())
            }
        };
        if self.could_meet_a_sidecar(&name) {
            name.push('_');
        }
        Ok([&self.key_start(), &name, &*self.object_suffix].concat())
    }

    /// The object of the id `a.metadata` would have the key of the sidecar of the id `a`.
    fn could_meet_a_sidecar(&self, name: &str) -> bool {
        let (object, sidecar) = (&*self.object_suffix, &*self.sidecar_suffix);
        let surplus = sidecar
            .strip_suffix(object)
            .or(object.strip_suffix(sidecar));
        self.metadata_mode == MetadataMode::Sidecar
            && surplus.is_some_and(|end| name.ends_with(end))
    }

    /// No usual key has `=` in its last segment, which is cut short if the limit demands it.
    pub(super) fn second_key(&self, usual: &str, tag: &str) -> String {
        let (stem, end) = (self.stem(usual), format!("={tag}{}", self.object_suffix));
        let room = self.max_key_bytes.usize().saturating_sub(end.len());
        let folders = stem.rfind('/').map_or(0, |slash| slash + 1);
        [&stem[..stem.floor_char_boundary(room.max(folders))], &end].concat()
    }

    pub fn sidecar_key(&self, key: &str) -> String {
        [self.stem(key), &self.sidecar_suffix].concat()
    }

    fn stem<'a>(&self, key: &'a str) -> &'a str {
        key.strip_suffix(&*self.object_suffix).unwrap_or(key)
    }
}

/// Makes text from outside safe as one segment. Two texts may give the same result.
fn clean(text: &str) -> String {
    use GeneralCategoryGroup::{Letter, Number};
    let is_foreign = |c: char| {
        if c.is_ascii() {
            !c.is_ascii_alphanumeric() && !PUNCTUATION.contains(&c)
        } else {
            !matches!(c.general_category_group(), Letter | Number)
        }
    };
    match text.replace(is_foreign, "_").trim_matches(PUNCTUATION) {
        "" => "value".to_owned(),
        safe => safe.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use nats_sink_model::config::Setting;

    use super::*;

    fn config(more: &str) -> S3Config {
        let text = format!(r#"{{"bucket": "events", "key_strategy": "message_id", {more}}}"#);
        S3Config::from_json(&text).unwrap()
    }

    #[test]
    fn text_is_cleaned_as_nats_sinks_cleans_it() {
        assert_eq!(clean("-.x_é Ⅷ²कि-_"), "x_é_Ⅷ²क");
        assert_eq!(clean("../a//b"), "a__b");
        assert_eq!(clean("//"), "value");
    }

    #[test]
    fn no_object_has_the_key_of_a_sidecar() {
        let config = config(r#""metadata_mode": "sidecar""#);
        let mut record = Record::sample(1, "a", "{}");
        record.headers = [("Nats-Msg-Id", "a.metadata")].into_iter().collect();
        assert_eq!(config.key(&record).unwrap(), "message-id/a.metadata_.json");
        let sidecar = config.sidecar_key("message-id/a.json");
        assert_eq!(sidecar, "message-id/a.metadata.json");
    }

    #[test]
    fn a_second_key_keeps_to_the_limit() {
        let usual = format!("message-id/{}.json", "é".repeat(24));
        let second = config(r#""max_key_bytes": 64"#).second_key(&usual, "0123456789abcdef");
        let name = "é".repeat(15);
        assert_eq!(second, format!("message-id/{name}=0123456789abcdef.json"));
    }
}
