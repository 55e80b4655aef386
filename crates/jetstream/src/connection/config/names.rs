//! Names and paths in the `nats` section.

use nats_sink_model::config::setting::has_controls;
use nats_sink_model::record::SubjectPattern;
use nats_sink_model::text;

text! {
    /// The name of a stream, consumer or domain. It becomes one token of a subject.
    pub struct JetStreamName = |text| {
        let is_refused = |character: char| {
            character.is_ascii_control() || " .*>/\\".contains(character)
        };
        if text.is_empty() || text.len() > 255 || text.contains(is_refused) {
            return Err("must be a name of 1 to 255 bytes with no space and none of . * > / \\".into());
        }
        Ok(text.to_owned())
    }
}

text! {
    /// The first tokens of every reply subject.
    pub struct InboxPrefix = |text| match SubjectPattern::new(text) {
        Ok(subject) if subject.is_literal() => Ok(text.to_owned()),
        _ => Err("must be a subject with no wildcard and no final dot, such as _INBOX_orders".into()),
    }
}

text! {
    /// A file that is first read on connecting, so that it may be mounted later than `validate`.
    pub struct FilePath = |text| {
        if text.is_empty() || text.trim() != text || has_controls(text) {
            return Err("must be a path with no space around it and no control character".into());
        }
        Ok(text.to_owned())
    }
}
