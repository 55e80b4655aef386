//! Notices messages that leave the stream unread. The server removes them in silence.

use nats_sink_model::record::SubjectPattern;

use crate::consumer::{Consumer, ConsumerInfo, Position};
use crate::stream::StreamInfo;

/// Compares each look at a consumer with the one before. It can miss a loss, but invents none.
pub(super) struct Retention {
    consumer: Consumer,
    last: Sample,
    method: Method,
}

#[derive(Clone, Copy)]
struct Sample {
    delivered: Position,
    pending: u64,
    /// As it was last seen, or all zeros if we may not ask.
    stream: StreamExtent,
}

#[derive(Clone, Copy, Default)]
struct StreamExtent {
    removed_through: u64,
    last_sequence: u64,
    subjects: u64,
    /// Its limits remove messages from the middle too, where the first sequence does not show it.
    loses_from_the_middle: bool,
}

impl Sample {
    fn of(info: &ConsumerInfo, stream: Option<&StreamInfo>) -> Self {
        let extent = |stream: &StreamInfo| StreamExtent {
            removed_through: stream.removed_through(),
            last_sequence: stream.state.last_seq,
            subjects: stream.state.num_subjects,
            loses_from_the_middle: stream.config.allow_msg_ttl
                || stream.config.max_msgs_per_subject > 0,
        };
        Self {
            delivered: info.delivered,
            pending: info.num_pending,
            stream: stream.map(extent).unwrap_or_default(),
        }
    }
}

enum Method {
    /// Every sequence is meant for us. Those up to `passed` are accounted for, and `excused` of the
    /// later ones had no message when the consumer began.
    Sequences { passed: u64, excused: u64 },
    /// The backlog shrinks by more than was read. In a cluster the count of deliveries lags, so a
    /// shortfall is only `suspected` until a look finds that count unchanged.
    Backlog { suspected: u64 },
    /// The same for a key-value bucket, which must have fewer keys than it `held` too. A value that
    /// is overwritten, purged or expired is no loss as long as a later entry stands for its key.
    Bucket { suspected: u64, held: u64 },
}

impl Method {
    /// How many were lost in between.
    fn count(&mut self, before: Sample, now: Sample) -> u64 {
        let read = now.delivered.first_deliveries_since(before.delivered);
        let shortfall = before.pending.saturating_sub(read + now.pending);
        let confirm = |suspected: &mut u64| {
            let earlier = std::mem::replace(suspected, shortfall);
            if read == 0 { earlier } else { 0 }
        };
        match self {
            Self::Sequences { passed, excused } => {
                let (from, removed_through) = (*passed, now.stream.removed_through);
                *passed = from.max(now.delivered.stream_seq).max(removed_through);
                if !now.stream.loses_from_the_middle {
                    let unread = (*passed - from).saturating_sub(read);
                    return unread.min(removed_through.saturating_sub(from));
                }
                // An idle consumer need not move past the last sequences if they have no messages.
                if before.pending + now.pending == 0 && before.delivered == now.delivered {
                    *passed = before.stream.last_sequence.max(*passed);
                }
                let unread = (*passed - from).saturating_sub(read);
                let lost = unread.saturating_sub(*excused);
                *excused -= unread - lost;
                lost
            }
            Self::Backlog { suspected } => confirm(suspected),
            Self::Bucket { suspected, held } => {
                let most = std::mem::replace(held, before.stream.subjects).max(*held);
                confirm(suspected).min(most.saturating_sub(now.stream.subjects))
            }
        }
    }
}

impl Retention {
    pub fn new(consumer: &Consumer, info: &ConsumerInfo, stream: Option<&StreamInfo>) -> Self {
        let kept = stream.filter(|stream| stream.keeps_acknowledged_messages());
        Self {
            consumer: consumer.clone(),
            last: Sample::of(info, stream),
            method: kept.map_or(Method::Backlog { suspected: 0 }, |stream| {
                choose_method(consumer, info, stream)
            }),
        }
    }

    /// Logs and returns how many have left unread since the last look. `stream` must have been
    /// read before `info`.
    pub fn look(&mut self, stream: Option<&StreamInfo>, info: &ConsumerInfo) -> u64 {
        let mut now = Sample::of(info, stream);
        if stream.is_none() {
            now.stream = self.last.stream;
        }
        let before = std::mem::replace(&mut self.last, now);
        let lost = self.method.count(before, self.last);
        if lost > 0 {
            tracing::error!(
                name: "loss",
                "At least {lost} message(s) left the stream before {} had read them. The stream's \
                 limits, their own TTL or a purge removed them: raise the limits, or drain it faster",
                self.consumer
            );
        }
        lost
    }
}

/// Warns of what may be lost already and cannot be counted.
fn choose_method(consumer: &Consumer, info: &ConsumerInfo, stream: &StreamInfo) -> Method {
    let start = info.config.limit("opt_start_seq").unwrap_or(1);
    let position = info.delivered.stream_seq.max(start - 1);
    let has_run = info.delivered.consumer_seq > 0;
    let is_bucket = consumer.stream.starts_with("KV_") && stream.config.max_msgs_per_subject > 0;
    let has_harmless_gaps = is_bucket || stream.is_filtered_mirror();
    if !has_harmless_gaps && reads_everything(info, stream) {
        let passed = position.max(if has_run { 0 } else { stream.removed_through() });
        let ahead = stream.state.last_seq.saturating_sub(passed);
        let excused = if has_run { 0 } else { stream.gaps().min(ahead) };
        return Method::Sequences { passed, excused };
    }
    if has_run && stream.removed_through() > position && (!has_harmless_gaps || stream.has_limits())
    {
        tracing::warn!(
            "Sequences {} to {} were removed before {consumer} reached them; any that held a \
             message for it are lost",
            position + 1,
            stream.removed_through()
        );
    }
    if is_bucket {
        Method::Bucket {
            suspected: 0,
            held: 0,
        }
    } else {
        Method::Backlog { suspected: 0 }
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

    /// Each step is the count of deliveries, the position, the backlog and a figure of the stream.
    fn losses_of(
        mut method: Method,
        extent: fn(u64) -> StreamExtent,
        steps: &[(u64, u64, u64, u64)],
    ) -> Vec<u64> {
        let look = |(consumer_seq, stream_seq, pending, figure)| Sample {
            delivered: Position {
                consumer_seq,
                stream_seq,
            },
            pending,
            stream: extent(figure),
        };
        let count = |pair: &[_]| method.count(look(pair[0]), look(pair[1]));
        steps.windows(2).map(count).collect()
    }

    /// The figure is the last sequence that was removed.
    fn losses(method: Method, steps: &[(u64, u64, u64, u64)]) -> Vec<u64> {
        let extent = |removed_through| StreamExtent {
            removed_through,
            ..StreamExtent::default()
        };
        losses_of(method, extent, steps)
    }

    #[test]
    fn gaps_count_where_limits_make_them_unless_they_are_older_than_the_consumer() {
        let ending_at = |last_sequence| StreamExtent {
            last_sequence,
            loses_from_the_middle: true,
            ..StreamExtent::default()
        };
        let method = Method::Sequences {
            passed: 0,
            excused: 3,
        };
        let steps = [
            (0, 0, 7, 10),
            (7, 10, 0, 10),
            // Of 11 to 20 only two are read, and 21 to 25 are gone as well.
            (9, 20, 0, 25),
            (9, 20, 0, 25),
            (10, 26, 0, 26),
        ];
        assert_eq!(losses_of(method, ending_at, &steps), [0, 8, 5, 0]);
    }

    #[test]
    fn a_bucket_has_lost_only_as_many_values_as_it_has_shrunk_by() {
        let holding = |subjects| StreamExtent {
            subjects,
            ..StreamExtent::default()
        };
        let losses = |left| {
            let (suspected, held) = (0, 0);
            let steps = [(1, 1, 9, 10), (1, 1, 2, left), (1, 1, 2, left)];
            losses_of(Method::Bucket { suspected, held }, holding, &steps)
        };
        assert_eq!([losses(10), losses(3)], [[0, 0], [0, 7]]);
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
        let method = Method::Sequences {
            passed: 10,
            excused: 0,
        };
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
