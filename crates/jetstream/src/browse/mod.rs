//! Reads a stream by sequence, and acknowledges nothing, so it is safe on a work queue too. It needs
//! the rights to `STREAM.INFO` and `STREAM.MSG.GET`.

mod lookup;
mod raw;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use nats_sink_model::record::{Origin, Reason, Record, SubjectPattern, Timestamp};
use serde::de::IgnoredAny;
use serde_json::json;

use self::lookup::Lookup;
use crate::api::{Api, ApiError};
use crate::connection::Connection;
use crate::restored;
use crate::stream::StreamInfo;

/// The messages of a stream that match some filters, in order.
pub struct Browser {
    api: Api,
    lookup: Lookup,
    info: StreamInfo,
    first_time_ns: Option<i64>,
    last: u64,
    filters: Vec<String>,
    /// The filters whose next message is not known yet, each with where to look from.
    to_ask: Vec<(String, u64)>,
    /// The next message of each other filter.
    upcoming: BTreeMap<u64, (Record, Vec<String>)>,
}

impl Browser {
    /// Over all that the stream holds now.
    pub async fn open(connection: &Connection, stream: &str) -> Result<Self, Reason> {
        let api = Api::new(connection);
        let info = api.stream_info(stream).await;
        let info = info.map_err(|error| unreadable(stream, &error))?;
        let mut browser = Self {
            lookup: Lookup::new(&api, &info),
            api,
            first_time_ns: info.first_time_ns(),
            info,
            last: 0,
            filters: Vec::new(),
            to_ask: Vec::new(),
            upcoming: BTreeMap::new(),
        };
        let first = *browser.held().start();
        if browser.lookup.restored.reaches(first)
            && let Ok(Some(oldest)) = browser.at_or_after(first).await
        {
            browser.first_time_ns = Some(oldest.origin.timestamp_ns);
        }
        browser.select(browser.held(), &[">"]);
        Ok(browser)
    }

    /// The stream's first and last sequence when it was opened.
    pub fn held(&self) -> RangeInclusive<u64> {
        self.info.state.first_seq..=self.info.state.last_seq
    }

    pub fn stream(&self) -> &str {
        &self.info.config.name
    }

    /// The stream that its restored messages say they are of, which may be another.
    pub fn restored_from(&self) -> Option<String> {
        restored::original_name(&self.info)
    }

    /// When this incarnation of the stream began.
    pub fn created_ns(&self) -> Option<i64> {
        self.info.created_ns()
    }

    /// When the stream's first message, or its original, was stored. `None` if it was empty.
    pub fn first_time_ns(&self) -> Option<i64> {
        self.first_time_ns
    }

    /// Where the stream has the message that sinks know by `sequence`. That is elsewhere only after
    /// a restore that could not keep the sequences. All other calls here take such positions.
    pub fn position_of(&self, sequence: u64) -> u64 {
        self.lookup.restored.position_of(sequence)
    }

    /// True if it reads many messages with one request, so that more browsers would gain nothing.
    pub fn reads_ahead(&self) -> bool {
        self.lookup.reads_ahead()
    }

    pub(crate) fn info(&self) -> &StreamInfo {
        &self.info
    }

    /// False for a work queue or an interest stream, where a consumer can remove messages.
    pub fn keeps_acknowledged_messages(&self) -> bool {
        self.info.keeps_acknowledged_messages()
    }

    /// True if messages between the first and the last have been removed.
    pub fn has_gaps(&self) -> bool {
        self.info.has_gaps()
    }

    /// True only if the stream takes no subject outside `filter`.
    pub fn lies_within(&self, filter: &SubjectPattern) -> bool {
        self.info.lies_within(filter)
    }

    pub fn allows_deletion(&self) -> bool {
        !self.info.config.deny_delete
    }

    /// Removes a message for good, and needs the right to `STREAM.MSG.DELETE`.
    pub async fn delete(&self, sequence: u64) -> Result<(), Reason> {
        let stream = self.stream();
        let failure =
            |error| Reason::from(format!("cannot delete it from stream {stream}: {error}"));
        let info = self.api.stream_info(stream).await.map_err(failure)?;
        if info.created_ns() != self.created_ns() {
            let problem = "the stream was re-created, so that sequence is another message's";
            return Err(failure(ApiError::other(problem)));
        }
        let endpoint = format!("STREAM.MSG.DELETE.{stream}");
        let request = json!({"seq": sequence, "no_erase": true});
        let Err(error) = self.api.call::<IgnoredAny>(&endpoint, Some(&request)).await else {
            return Ok(());
        };
        self.lookup.forget().await;
        // Servers have several codes for a message that is gone already.
        match self.get(sequence).await {
            Ok(None) => Ok(()),
            _ => Err(failure(error)),
        }
    }

    /// The message with this sequence, whatever is selected.
    pub async fn get(&self, sequence: u64) -> Result<Option<Record>, Reason> {
        let found = self.at_or_after(sequence).await?;
        Ok(found.filter(|record| record.origin.position() == sequence))
    }

    /// The message that sinks know by this sequence.
    pub async fn get_original(&self, sequence: u64) -> Result<Option<Record>, Reason> {
        let found = self.get(self.position_of(sequence)).await?;
        Ok(found.filter(|record| record.origin.stream_sequence == sequence))
    }

    /// As [`Self::get`], with the headers of a restore left on.
    pub(crate) async fn as_stored(&self, sequence: u64) -> Result<Option<Record>, Reason> {
        let found = self.lookup.first_as_stored(">", sequence.max(1)..=sequence);
        found
            .await
            .map_err(|error| unreadable(self.stream(), &error))
    }

    /// The sequence from which all messages were stored at `time` or later.
    pub async fn first_since(&self, time: Timestamp) -> Result<u64, Reason> {
        self.bisect(|origin| origin.timestamp() >= time).await
    }

    /// The sequence up to which all messages were stored at `time` or earlier.
    pub async fn last_until(&self, time: Timestamp) -> Result<u64, Reason> {
        // Cut, not rounded, so that a time copied with its nanoseconds includes its message.
        let is_later = |origin: &Origin| origin.timestamp_ns.div_euclid(1000) > time.epoch_micros();
        Ok(self.bisect(is_later).await? - 1)
    }

    /// The lowest held sequence from which every message is late, or else the one after the last.
    async fn bisect(&self, is_late: impl Fn(&Origin) -> bool) -> Result<u64, Reason> {
        let (first, last) = self.held().into_inner();
        let (mut low, mut high) = (first.max(1), last + 1);
        while low < high {
            let middle = low.midpoint(high);
            match self.at_or_after(middle).await? {
                Some(found) if !is_late(&found.origin) => low = found.origin.position() + 1,
                _ => high = middle,
            }
        }
        Ok(low)
    }

    async fn at_or_after(&self, sequence: u64) -> Result<Option<Record>, Reason> {
        let found = self
            .lookup
            .first_match(">", sequence.max(1)..=u64::MAX)
            .await;
        found.map_err(|error| unreadable(self.stream(), &error))
    }

    /// Starts again, over these sequences and subject filters.
    pub fn select(&mut self, sequences: RangeInclusive<u64>, filters: &[impl ToString]) {
        self.filters = filters.iter().map(ToString::to_string).collect();
        self.narrow(sequences);
    }

    /// Starts again, over these sequences and the same filters.
    pub fn narrow(&mut self, sequences: RangeInclusive<u64>) {
        let (first, last) = sequences.into_inner();
        self.to_ask = self
            .filters
            .iter()
            .map(|it| (it.clone(), first.max(1)))
            .collect();
        self.last = last;
        self.upcoming.clear();
    }

    /// The last `count` messages that match the filters, oldest first.
    ///
    /// The server only searches forwards. So this goes back through stretches, which grow until one
    /// has more than is still wanted, and are halved from then on.
    pub async fn latest(&mut self, count: usize) -> Result<Vec<Record>, Reason> {
        let (first, mut last) = self.held().into_inner();
        let (first, mut length, mut may_grow) = (first.max(1), count as u64, true);
        let mut newest_first = Vec::new();
        while newest_first.len() < count && last >= first {
            let start = last.saturating_sub(length - 1).max(first);
            let (wanted, mut stretch) = (count - newest_first.len(), Vec::new());
            self.narrow(start..=last);
            while stretch.len() <= wanted
                && let Some(record) = self.next().await?
            {
                stretch.push(record);
            }
            if stretch.len() > wanted {
                (length, may_grow) = ((last - start + 1).div_ceil(2), false);
                continue;
            }
            newest_first.extend(stretch.into_iter().rev());
            last = start - 1;
            if may_grow {
                length = length.saturating_mul(2);
            }
        }
        newest_first.reverse();
        Ok(newest_first)
    }

    pub async fn next(&mut self) -> Result<Option<Record>, Reason> {
        while let Some((filter, from)) = self.to_ask.last() {
            let found = self.lookup.first_match(filter, *from..=self.last).await;
            let found = found.map_err(|error| unreadable(self.stream(), &error))?;
            if let (Some((filter, _)), Some(record)) = (self.to_ask.pop(), found) {
                let place = self.upcoming.entry(record.origin.position());
                place.or_insert((record, Vec::new())).1.push(filter);
            }
        }
        let Some((sequence, (record, filters))) = self.upcoming.pop_first() else {
            return Ok(None);
        };
        self.to_ask = filters.into_iter().map(|it| (it, sequence + 1)).collect();
        Ok(Some(record))
    }
}

fn unreadable(stream: &str, error: &ApiError) -> Reason {
    format!("cannot read the stream {stream}: {error}").into()
}
