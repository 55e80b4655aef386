use std::sync::Arc;

use nats_sink_model::record as inner;

/// One message, after the stages of the config. It has no way to acknowledge itself.
///
/// A clone is cheap. `Debug` shows neither the payload nor the values of headers.
#[derive(Clone, Debug)]
pub struct Record(pub(super) Arc<inner::Record>);

impl Record {
    /// A first delivery from the stream `EVENTS`, for tests.
    pub fn sample(sequence: u64, subject: &str, payload: impl Into<Vec<u8>>) -> Self {
        let payload: Vec<u8> = payload.into();
        Self(Arc::new(inner::Record::sample(sequence, subject, payload)))
    }

    /// The subject that it was published on.
    pub fn subject(&self) -> &str {
        &self.0.subject
    }

    /// The bytes as they were sent or as the config's stages have replaced them, or the JSON envelope
    /// that holds them encrypted.
    pub fn payload(&self) -> &[u8] {
        self.0.payload().bytes()
    }

    /// The bytes as they were sent, or their envelope, if the payload was decoded and the config
    /// keeps them. Store them too, so that a wrong schema loses nothing.
    pub fn original(&self) -> Option<&[u8]> {
        Some(self.0.original()?.bytes())
    }

    /// True if the `encryption` stage replaced the payload. Under one key, its envelope is the
    /// same on each delivery.
    pub fn is_encrypted(&self) -> bool {
        self.0.is_sealed()
    }

    /// The last value of a header, whatever the case of its name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.0.headers.get(name)
    }

    /// Each name and value, repeats included.
    pub fn headers(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.headers.lines()
    }

    /// The id that the publisher gave it, as in `Nats-Msg-Id`.
    pub fn message_id(&self) -> Option<&str> {
        self.0.message_id()
    }

    /// The name of its stream.
    pub fn stream(&self) -> &str {
        &self.0.origin.stream
    }

    /// Its place in the stream. A stream that is made anew starts from 1 again.
    pub fn sequence(&self) -> u64 {
        self.0.origin.stream_sequence
    }

    /// When the stream stored it, since 1970. With the stream and the sequence, this identifies the
    /// message, also among those of an earlier stream of the same name.
    pub fn timestamp_ns(&self) -> i64 {
        self.0.origin.timestamp_ns
    }

    /// 1 on the first delivery.
    pub fn deliveries(&self) -> u64 {
        self.0.origin.deliveries
    }

    /// The line of JSON that the `file` sink stores by default, with all that the stages added:
    /// priority, labels, custody hashes and the rest. [`Keys::decrypt`](crate::Keys::decrypt) and
    /// [`verify_record`](crate::verify_record) read it.
    pub fn document(&self) -> Vec<u8> {
        nats_sink_sinks::file::default_document(&self.0)
    }
}
