//! Notices messages that leave the stream unread. The server removes them in silence.

use nats_sink_model::record::SubjectPattern;

use crate::consumer::{Consumer, ConsumerInfo, Position};
use crate::stream::StreamInfo;

/// Compares each look at a consumer with the one before. It can miss a loss, but invents none.
pub(super) struct Retention {
    consumer: Consumer,
    last: Look,
    method: Method,
}

#[derive(Clone, Copy)]
struct Look {
    delivered: Position,
    pending: u64,
}

impl Look {
    fn of(info: &ConsumerInfo) -> Self {
        Self {
            delivered: info.delivered,
            pending: info.num_pending,
        }
    }
}

enum Method {
    /// Every sequence is meant for us. Those up to `passed` are accounted for.
    Sequences { passed: u64 },
    /// The backlog shrinks by more than was read. In a cluster the count of deliveries lags, so a
    /// shortfall is only `suspected` until a look finds that count unchanged.
    Backlog { suspected: u64 },
}

impl Method {
    /// How many were lost in between. `removed_through` must have been read before `now`.
    fn count(&mut self, before: Look, now: Look, removed_through: u64) -> u64 {
        let read = now.delivered.first_deliveries_since(before.delivered);
        match self {
            Self::Sequences { passed } => {
                let from = *passed;
                *passed = from.max(now.delivered.stream_seq).max(removed_through);
                let unread = (*passed - from).saturating_sub(read);
                unread.min(removed_through.saturating_sub(from))
            }
            Self::Backlog { suspected } => {
                let shortfall = before.pending.saturating_sub(read + now.pending);
                let earlier = std::mem::replace(suspected, shortfall);
                if read == 0 { earlier } else { 0 }
            }
        }
    }
}

impl Retention {
    pub fn new(consumer: &Consumer, info: &ConsumerInfo, stream: Option<&StreamInfo>) -> Self {
        let position = info.delivered.stream_seq;
        let has_run = info.delivered.consumer_seq > 0;
        let method = match stream.filter(|stream| stream.keeps_acknowledged_messages()) {
            Some(stream) if reads_everything(info, stream) => Method::Sequences {
                passed: position.max(if has_run { 0 } else { stream.removed_through() }),
            },
            Some(stream) if has_run && stream.removed_through() > position => {
                tracing::warn!(
                    "Sequences {} to {} were removed before {consumer} reached them; any that \
                     matched its filter are lost",
                    position + 1,
                    stream.removed_through()
                );
                Method::Backlog { suspected: 0 }
            }
            _ => Method::Backlog { suspected: 0 },
        };
        Self {
            consumer: consumer.clone(),
            last: Look::of(info),
            method,
        }
    }

    /// Logs and returns how many have left unread since the last look. `stream` must have been
    /// read before `info`.
    pub fn look(&mut self, stream: Option<&StreamInfo>, info: &ConsumerInfo) -> u64 {
        let before = std::mem::replace(&mut self.last, Look::of(info));
        let removed_through = stream.map_or(0, StreamInfo::removed_through);
        let lost = self.method.count(before, self.last, removed_through);
        if lost > 0 {
            tracing::error!(
                name: "loss",
                "At least {lost} message(s) left the stream before {} had read them. The stream's \
                 limits or a purge removed them: raise the limits, or drain it faster",
                self.consumer
            );
        }
        lost
    }
}

fn reads_everything(info: &ConsumerInfo, stream: &StreamInfo) -> bool {
    let filters = info.config.filters();
    let is_covering =
        |filter: &&str| SubjectPattern::new(filter).is_ok_and(|filter| stream.lies_within(&filter));
    info.config.text("deliver_policy") != Some("last_per_subject")
        && (filters.is_empty() || filters.iter().any(is_covering))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each step is the count of deliveries, the position, the backlog and the last one removed.
    fn losses(mut method: Method, steps: &[(u64, u64, u64, u64)]) -> Vec<u64> {
        let look = |(consumer_seq, stream_seq, pending, _)| Look {
            delivered: Position {
                consumer_seq,
                stream_seq,
            },
            pending,
        };
        let count = |pair: &[_]| method.count(look(pair[0]), look(pair[1]), pair[1].3);
        steps.windows(2).map(count).collect()
    }

    #[test]
    fn a_sequence_is_counted_once_and_only_if_it_was_never_read() {
        let steps = [
            (10, 10, 0, 0),
            // All read in time.
            (30, 30, 5, 25),
            // Only redeliveries, while 31 to 40 are removed.
            (90, 30, 5, 40),
            (95, 45, 0, 40),
            // 46 to 49 are removed, and then 50 to 60 are read.
            (106, 60, 0, 55),
            // A gap within the stream.
            (107, 70, 0, 55),
        ];
        let method = Method::Sequences { passed: 10 };
        assert_eq!(losses(method, &steps), [0, 10, 0, 4, 0]);
    }

    #[test]
    fn a_backlog_that_shrinks_unread_is_counted_unless_deliveries_explain_it_later() {
        let backlog = || Method::Backlog { suspected: 0 };
        let lagging = [(0, 0, 9, 0), (0, 0, 4, 0), (5, 20, 4, 0), (5, 20, 4, 0)];
        assert_eq!(losses(backlog(), &lagging), [0, 0, 0]);
        let purged = [(0, 0, 9, 0), (0, 30, 0, 0), (0, 30, 2, 0), (0, 30, 2, 0)];
        assert_eq!(losses(backlog(), &purged), [0, 9, 0]);
    }
}
