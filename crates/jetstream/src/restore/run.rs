//! Closes the stream, fills it, and opens it again.

use std::time::Duration;

use async_nats::{HeaderMap, Request};
use nats_sink_model::record::{Reason, Record, Timestamp};
use serde::de::IgnoredAny;
use tokio::time::sleep;

use super::plan::{Progress, RestorePlan, holds_others, out_of_order};
use super::publisher::Publisher;
use super::recent_ids::RecentIds;
use super::settings::Settings;
use super::target::{RETRY_PAUSE, Target};
use crate::api::{ApiError, REQUEST_TIMEOUT, code, read_answer, retry};
use crate::browse::Browser;
use crate::restored::headers::{self, FILLER_SUBJECT};
use crate::restored::marker::{INGRESS, Marker};
use crate::stream::StreamInfo;

/// Fillers take room in the stream until they are purged.
const FILLERS_PER_PURGE: u64 = 10_000;
/// Long enough for the server to forget the message ids that it had before the run.
const FORGETTING_PAUSE: Duration = Duration::from_millis(500);

/// One run of a plan. If it is dropped, the stream stays closed until another finishes.
pub struct Restoration<'a> {
    plan: &'a RestorePlan,
    ingress: String,
    closed: Settings,
    marker: Marker,
    publisher: Publisher,
    ids: RecentIds,
    fillers: u64,
}

impl<'a> Restoration<'a> {
    pub async fn begin(plan: &'a RestorePlan) -> Result<Self, Reason> {
        let target = &plan.target;
        let ingress = format!("{INGRESS}.{}", target.api.temporary_name());
        let (closed, deferred) = plan.settings.closed(&ingress, plan.denies_purges);
        let mut marker = match plan.earlier {
            Some(_) => plan.marker.clone(),
            None => Marker::default(),
        };
        (marker.deferred, marker.until_ns) = (deferred, None);
        if plan.progress == Progress::Missing {
            let created = target.create(&closed.marked(&marker)).await;
            created.map_err(|cause| {
                format!("{cause}. --setting replaces a setting, as in --setting num_replicas=1")
            })?;
        } else {
            target.update(&closed.marked(&marker)).await?;
            sleep(FORGETTING_PAUSE).await;
        }
        let stream = match Self::take_over(plan, &ingress).await {
            Ok(stream) => stream,
            Err(cause) => {
                // A stream that was open must not stay closed for a run that has done nothing.
                if plan.progress != Progress::Missing && plan.marker.deferred.is_empty() {
                    target.update(&plan.settings.marked(&plan.marker)).await?;
                }
                return Err(cause);
            }
        };
        let (extent, mut last) = (&plan.request.extent, stream.state.last_seq);
        (marker.through, marker.shift) = (plan.last_position().max(last), plan.shift);
        marker.extent = Some(extent.clone());
        target.update(&closed.marked(&marker)).await?;
        let first = extent.first_sequence + plan.shift;
        if first > last + 1 && stream.state.messages == 0 {
            target.skip_to(first).await?;
            last = target.info().await?.state.last_seq;
        }
        // Where a full stream refuses a message, a smaller one behind it must not take its place.
        let is_careful = closed.is("discard", "new") && closed.limit("max_bytes").is_some();
        Ok(Self {
            publisher: Publisher::open(&target.api, &ingress, last, is_careful).await?,
            plan,
            ingress,
            closed,
            marker,
            ids: RecentIds::default(),
            fillers: 0,
        })
    }

    /// Gives the closed stream once nothing more can reach it, if it is still as the plan found it.
    async fn take_over(plan: &RestorePlan, ingress: &str) -> Result<StreamInfo, Reason> {
        let target = &plan.target;
        let stream = come_to_rest(target, ingress).await?;
        let last = stream.state.last_seq;
        if plan.earlier.is_none() {
            let shift = (last + 1).saturating_sub(plan.request.extent.first_sequence);
            let is_as_planned = stream.state.messages == 0 && shift == plan.shift;
            return match is_as_planned {
                true => Ok(stream),
                false => Err(holds_others(&stream).into()),
            };
        } else if last > plan.marker.through {
            return Err(holds_others(&stream).into());
        }
        let browser = Browser::open(target.api.connection(), &target.name).await?;
        let is_misplaced =
            |record: Record| headers::claimed_sequence(&record) != last.checked_sub(plan.shift);
        if browser.as_stored(last).await?.is_some_and(is_misplaced) {
            return Err(out_of_order(&target.name).into());
        }
        Ok(stream)
    }

    /// The original sequence from which messages are still wanted.
    pub fn next_sequence(&self) -> u64 {
        (self.publisher.sent_through() + 1).saturating_sub(self.plan.shift)
    }

    /// Takes messages in rising order. It does not wait for the server to confirm this one.
    pub async fn publish(&mut self, original: &Record) -> Result<(), Reason> {
        let sequence = original.origin.stream_sequence;
        if !(self.next_sequence()..=self.plan.request.extent.last_sequence).contains(&sequence) {
            return Err(format!("the archive gave message {sequence} out of turn").into());
        }
        self.fill_through(sequence + self.plan.shift - 1).await?;
        let (subject, headers) = headers::wrap(original, self.ids.has_repeat(&original.headers));
        let body = original.payload().bytes().clone();
        self.publisher.send(&subject, headers, body).await
    }

    /// Gives the stream its own settings, and says how many messages it holds.
    pub async fn finish(&mut self) -> Result<u64, Reason> {
        let plan = self.plan;
        self.fill_through(plan.last_position()).await?;
        self.purge_fillers().await?;
        let stream = self.own_stream().await?;
        let now_ns = || Timestamp::now().epoch_micros().saturating_mul(1000);
        let marker = Marker {
            through: stream.state.last_seq,
            until_ns: Some(stream.answered_ns().unwrap_or_else(now_ns)),
            deferred: Default::default(),
            ..self.marker.clone()
        };
        plan.target.update(&plan.settings.marked(&marker)).await?;
        Ok(plan.target.info().await?.state.messages.unsigned_abs())
    }

    /// Says what to do after a failure, and keeps later runs from a stream that is out of order.
    pub async fn abandon(mut self) -> String {
        let target = &self.plan.target;
        if !self.publisher.ends_out_of_order().await {
            return format!(
                "Stream \"{}\" takes no other messages until the restore is complete. Run the same \
                 command again",
                target.name
            );
        }
        self.marker.is_out_of_order = true;
        // Without the note, the next run still finds that the last message is misplaced.
        if self.own_stream().await.is_ok() {
            drop(target.update(&self.closed.marked(&self.marker)).await);
        }
        format!("Then {}", out_of_order(&target.name))
    }

    async fn own_stream(&self) -> Result<StreamInfo, Reason> {
        let stream = self.plan.target.info().await?;
        match &stream.config.subjects[..] {
            [only] if only.starts_with(&self.ingress) => Ok(stream),
            _ => Err("another restore has taken the stream over, or it was changed".into()),
        }
    }

    /// A server skips no sequence once the stream has a message, so each of a gap's is used up.
    async fn fill_through(&mut self, last: u64) -> Result<(), Reason> {
        while self.publisher.sent_through() < last {
            let headers = headers::of_filler(self.next_sequence());
            let sent = self.publisher.send(FILLER_SUBJECT, headers, "".into());
            sent.await?;
            self.fillers += 1;
            if self.fillers.is_multiple_of(FILLERS_PER_PURGE) {
                self.purge_fillers().await?;
            }
        }
        Ok(())
    }

    async fn purge_fillers(&mut self) -> Result<(), Reason> {
        self.publisher.confirm_all().await?;
        let may_have_some = self.fillers > 0 || self.plan.earlier.is_some();
        if may_have_some && !self.plan.denies_purges {
            self.plan.target.purge_subject(FILLER_SUBJECT).await?;
        }
        Ok(())
    }
}

/// Waits for what the server had queued for the stream, by sending after it a message that it must
/// refuse. The refusal names the last sequence, which a cluster may not have stored yet.
async fn come_to_rest(target: &Target, ingress: &str) -> Result<StreamInfo, Reason> {
    let (api, subject) = (&target.api, format!("{ingress}.{FILLER_SUBJECT}"));
    let probe = || async {
        let mut headers = HeaderMap::new();
        headers.insert("Nats-Expected-Last-Sequence", i64::MAX.to_string());
        let request = Request::new().headers(headers);
        let answer = api.request(&subject, request, REQUEST_TIMEOUT).await?;
        let last = match read_answer::<IgnoredAny>(&answer) {
            Err(ApiError::Refused { code, description }) if code == code::WRONG_LAST_SEQUENCE => {
                let number = description.as_str().rsplit(' ').next();
                number.and_then(|it| it.parse::<u64>().ok()).unwrap_or(0)
            }
            Err(error) => return Err(error),
            Ok(_) => return Err(ApiError::other("the answer did not come from the stream")),
        };
        let stream = api.stream_info(&target.name).await?;
        match stream.state.last_seq >= last {
            true => Ok(stream),
            false => Err(ApiError::TimedOut),
        }
    };
    let stream = retry(RETRY_PAUSE, ApiError::may_pass, probe).await;
    stream.map_err(|error| target.failure("publish to", &error))
}
