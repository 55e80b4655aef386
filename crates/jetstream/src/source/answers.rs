//! One word for many deliveries, kept compactly until the server is known to have it.

use std::sync::Arc;

use async_nats::Subject;
use bytes::Bytes;

/// An ACK subject, and what to send to it.
pub(super) type Answer = (Subject, Bytes);

#[derive(Clone, Debug)]
pub(super) struct Answers {
    /// Joined by spaces, which no subject holds. A clone shares them.
    subjects: Arc<str>,
    count: usize,
    word: Bytes,
}

impl Answers {
    /// `None` if there is no subject.
    pub fn of(subjects: &[String], word: Bytes) -> Option<Self> {
        (!subjects.is_empty()).then(|| Self {
            subjects: subjects.join(" ").into(),
            count: subjects.len(),
            word,
        })
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn subjects(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.subjects.split(' ')
    }

    pub fn each(&self) -> impl Iterator<Item = Answer> + Send {
        let subjects = self.subjects.split(' ');
        subjects.map(|subject| (subject.into(), self.word.clone()))
    }
}

impl From<Answer> for Answers {
    fn from((subject, word): Answer) -> Self {
        Self {
            subjects: subject.as_str().into(),
            count: 1,
            word,
        }
    }
}
