//! Tells a duplicate from a clash: is what a destination holds under a key this same message?

use nats_sink_model::json::{Json, Style, WriteJson};
use nats_sink_model::record::{MessageIdentity, Record, Sha256, Timestamp};

use super::body_digests::BodyDigests;

/// What a key stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyMeaning {
    /// One message of one stream. A re-created stream is another stream.
    StreamMessage,
    MessageId,
    SubjectAndMessageId,
    SubjectAndPayload,
}

/// What identifies a message, whether it has just arrived or has been read back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fingerprint {
    pub stream: String,
    pub stream_sequence: u64,
    /// When the stream stored it. Some records of nats-sinks do not say.
    pub stream_time: Option<Timestamp>,
    pub subject: String,
    pub message_id: Option<String>,
    pub body: BodyDigests,
    /// A headers-only consumer left the body out, so its digest says nothing.
    pub body_is_omitted: bool,
}

impl Fingerprint {
    pub fn of(record: &Record) -> Self {
        Self {
            stream: record.origin.stream.to_string(),
            stream_sequence: record.origin.stream_sequence,
            stream_time: Some(record.origin.timestamp()),
            subject: record.subject.clone(),
            message_id: record.message_id().map(str::to_owned),
            body: BodyDigests::of(record),
            body_is_omitted: record.payload_presence().is_omitted(),
        }
    }

    /// True if `stored` makes it needless to store this message.
    pub fn is_duplicate_of(&self, stored: &Self, meaning: KeyMeaning) -> bool {
        let same_subject = self.subject == stored.subject;
        let same_id = self.message_id.is_some() && self.message_id == stored.message_id;
        let adds_the_body = stored.body_is_omitted && !self.body_is_omitted;
        match meaning {
            KeyMeaning::StreamMessage => self.is_same_stream_message(stored),
            KeyMeaning::MessageId => same_id && !adds_the_body,
            KeyMeaning::SubjectAndMessageId => same_subject && same_id && !adds_the_body,
            KeyMeaning::SubjectAndPayload if self.body_is_omitted || stored.body_is_omitted => {
                self.is_same_stream_message(stored)
            }
            // The name under which it was found holds the digest that an envelope lacks.
            KeyMeaning::SubjectAndPayload => {
                let (ours, theirs) = (&self.body, &stored.body);
                same_subject && (ours.is_same_as(theirs) || ours.fits_in(theirs))
            }
        }
    }

    /// True if this stored duplicate is of a later message, or has the payload that `record` lacks.
    pub fn is_better_than(&self, record: &Record) -> bool {
        let is_later = record.origin.identity().gives_way_to(self.identity());
        is_later || (record.payload_presence().is_omitted() && !self.body_is_omitted)
    }

    fn identity(&self) -> MessageIdentity<'_> {
        MessageIdentity::stored(&self.stream, self.stream_sequence, self.stream_time)
    }

    fn is_same_stream_message(&self, stored: &Self) -> bool {
        let has_times = self.stream_time.is_some() && stored.stream_time.is_some();
        let same_body = self.body.is_same_as(&stored.body)
            || (has_times && (self.body.is_replaced() || self.body.may_be_hidden_in(&stored.body)));
        self.identity().is_same_message(stored.identity())
            && self.subject == stored.subject
            && self.message_id == stored.message_id
            && same_body
    }

    /// Sixteen hex digits for a second key: the same on every delivery, and another for a message
    /// that clashes with this one. Stored names depend on it, so it must never change.
    pub fn tag(&self, meaning: KeyMeaning) -> String {
        match self.body.keyed_digest() {
            Some(keyed) => self.tag_with(meaning, keyed.to_string().into()),
            None => self.unkeyed_tag(meaning),
        }
    }

    /// The tag of a message in clear. 0.1.0 gave it to encrypted ones too, for which it is a secret.
    pub fn unkeyed_tag(&self, meaning: KeyMeaning) -> String {
        let digests = self.body.digests.iter().map(String::as_str);
        self.tag_with(meaning, Json::array(digests))
    }

    fn tag_with(&self, meaning: KeyMeaning, body: Json) -> String {
        let subject = Json::from(self.subject.as_str());
        let id = Json::from(self.message_id.as_deref());
        let parts = match meaning {
            KeyMeaning::MessageId => vec![id, self.body_is_omitted.into()],
            KeyMeaning::SubjectAndMessageId => vec![subject, id, self.body_is_omitted.into()],
            KeyMeaning::SubjectAndPayload if !self.body_is_omitted => vec![subject, body],
            KeyMeaning::SubjectAndPayload | KeyMeaning::StreamMessage => vec![
                self.stream.as_str().into(),
                self.stream_sequence.into(),
                self.stream_time.map(Timestamp::epoch_micros).into(),
                body,
            ],
        };
        format!(
            "{:.16}",
            Sha256::of(parts.to_json(Style::CANONICAL).as_bytes())
        )
    }
}
