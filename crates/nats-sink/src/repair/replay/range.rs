//! Turns the bounds of a request into sequences, and counts the messages between them.

use std::ops::RangeInclusive;

use nats_sink_jetstream::{Browser, OpenError};
use nats_sink_model::record::{Reason, SubjectPattern, Timestamp};

use super::{Bound, Request};

/// How many messages are read before the rest of a count is estimated.
const SAMPLE: u64 = 2000;

#[derive(Clone, Copy, Debug, derive_more::Display)]
#[display("{}{messages}", if *is_exact { "" } else { "about " })]
pub(super) struct Count {
    pub messages: u64,
    pub is_exact: bool,
}

pub(super) struct RangeFinder<'a> {
    pub browser: Browser,
    pub filters: &'a [SubjectPattern],
    pub warnings: Vec<String>,
}

impl RangeFinder<'_> {
    /// Empty if the stream holds none of what is asked for.
    pub async fn resolve(&mut self, request: &Request) -> Result<RangeInclusive<u64>, OpenError> {
        let now = Timestamp::now();
        request.check_order(now)?;
        let (oldest, newest) = self.browser.held().into_inner();
        let first = match request.start {
            Bound::Sequence(first) => first,
            Bound::Time(when) => self.browser.first_since(when.as_start(now)).await?,
        };
        let last = match request.end {
            None => newest,
            Some(Bound::Sequence(last)) => last,
            Some(Bound::Time(when)) => self.browser.last_until(when.as_end(now)).await?,
        };
        if matches!(request.start, Bound::Time(_)) && first == oldest && oldest > 1 {
            self.warnings.push(format!(
                "retention has removed the sequences before {oldest}, and some may have been in \
                 the range"
            ));
        }
        if last > newest {
            self.warnings
                .push(format!("the stream ends at sequence {newest}"));
        }
        let (first, last) = self.still_held(first..=last.min(newest)).into_inner();
        Ok(match request.max_messages {
            Some(most) => first..=self.walk(first..=last, most).await?.1,
            None => first..=last,
        })
    }

    /// Warns of the rest.
    pub fn still_held(&mut self, range: RangeInclusive<u64>) -> RangeInclusive<u64> {
        let (oldest, (first, last)) = (*self.browser.held().start(), range.into_inner());
        if first < oldest && first <= last {
            self.warnings.push(format!(
                "retention has already removed sequences {first} to {}",
                last.min(oldest - 1)
            ));
        }
        first.max(oldest)..=last
    }

    /// Warns if there may be gaps.
    pub async fn count(&mut self, range: RangeInclusive<u64>) -> Result<Count, Reason> {
        let span = length(&range);
        let most = if self.is_dense() { span } else { SAMPLE };
        let (found, reached) = self.walk(range.clone(), most).await?;
        let walked = length(&(*range.start()..=reached)).max(1);
        let count = Count {
            messages: (found as f64 * (span as f64 / walked as f64)).round() as u64,
            is_exact: reached == *range.end(),
        };
        if self.browser.has_gaps() && count.messages < span {
            self.warnings.push(if count.is_exact && self.takes_all() {
                format!(
                    "{} message(s) inside the range have been removed",
                    span - found
                )
            } else {
                "messages inside the stream have been removed, perhaps in the range".into()
            });
        }
        Ok(count)
    }

    fn takes_all(&self) -> bool {
        self.filters.iter().any(|it| self.browser.lies_within(it))
    }

    /// True if every sequence has a message for us.
    fn is_dense(&self) -> bool {
        self.takes_all() && !self.browser.has_gaps()
    }

    /// Passes at most `most` messages. Returns how many, and the sequence that it reached.
    async fn walk(&mut self, range: RangeInclusive<u64>, most: u64) -> Result<(u64, u64), Reason> {
        let (first, last, span) = (*range.start(), *range.end(), length(&range));
        if self.is_dense() {
            return Ok(if most < span {
                (most, first + most - 1)
            } else {
                (span, last)
            });
        }
        self.browser.select(range, self.filters);
        let mut found = 0;
        while let Some(record) = self.browser.next().await? {
            found += 1;
            if found == most {
                return Ok((found, record.origin.position()));
            }
        }
        Ok((found, last))
    }
}

fn length(range: &RangeInclusive<u64>) -> u64 {
    range.end().saturating_add(1).saturating_sub(*range.start())
}
