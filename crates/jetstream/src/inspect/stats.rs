//! How far a durable consumer has come, and how fast it moves.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use nats_sink_model::record::{Reason, SubjectPattern, Timestamp};

use super::Finding;
use crate::api::ApiError;
use crate::browse::Browser;
use crate::config::Sections;
use crate::connection::Connection;
use crate::consumer::{Consumer, ConsumerInfo, checks};
use crate::dead_letters::letter_filters;
use crate::finding::OpenError;
use crate::source::choose_consumer;

/// Rates are taken over up to this long, which evens out large commits.
const WINDOW: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct ConsumerStats {
    /// Not delivered yet.
    pub pending: u64,
    pub unacknowledged: u64,
    /// Delivered more than once, and still not acknowledged.
    pub redelivered: u64,
    pub is_paused: bool,
    /// `Ok(None)` if nothing waits.
    pub oldest: Result<Option<WaitingMessage>, Reason>,
    pub settled_per_second: f64,
    /// `None` while the lag does not shrink.
    pub time_to_catch_up: Option<Duration>,
    /// `Ok(None)` if dead letters are off.
    pub dead_letters: Result<Option<u64>, Reason>,
}

impl ConsumerStats {
    /// The messages that are not settled.
    pub fn lag(&self) -> u64 {
        self.pending + self.unacknowledged
    }
}

#[derive(Clone, Copy, Debug)]
pub struct WaitingMessage {
    pub sequence: u64,
    pub stored_at: Timestamp,
}

/// Compares each look at the configured consumer with earlier ones.
pub struct StatsReader {
    consumer: Consumer,
    letters: Option<SubjectPattern>,
    looks: VecDeque<(Instant, ConsumerInfo)>,
}

impl StatsReader {
    /// Takes the first look.
    pub async fn start(connection: &Connection, sections: Sections<'_>) -> Result<Self, OpenError> {
        if !sections.nats.durable {
            let problem = "nats.durable is false, so there is no lasting consumer to report on";
            return Err(OpenError::Config(problem.into()));
        }
        let (consumer, ..) = choose_consumer(connection, &sections);
        let first = look(&consumer).await?;
        Ok(Self {
            consumer,
            letters: sections.dead_letter.active_subject(),
            looks: [(Instant::now(), first)].into(),
        })
    }

    pub async fn read(&mut self) -> Result<ConsumerStats, OpenError> {
        let (info, now) = (look(&self.consumer).await?, Instant::now());
        while self.looks.len() > 1 && now - self.looks[0].0 > WINDOW {
            self.looks.pop_front();
        }
        let (then, before) = &self.looks[0];
        let seconds = (now - *then).as_secs_f64();
        let delivered = info.delivered.first_deliveries_since(before.delivered);
        let settled = (delivered + before.num_ack_pending).saturating_sub(info.num_ack_pending);
        let gained = lag(before).saturating_sub(lag(&info));
        let stats = ConsumerStats {
            pending: info.num_pending,
            unacknowledged: info.num_ack_pending,
            redelivered: info.num_redelivered,
            is_paused: info.paused,
            oldest: self.oldest(&info).await,
            settled_per_second: settled as f64 / seconds,
            time_to_catch_up: match lag(&info) {
                0 => Some(Duration::ZERO),
                left => Duration::try_from_secs_f64(left as f64 * seconds / gained as f64).ok(),
            },
            dead_letters: self.dead_letters().await.map_err(Reason::new),
        };
        self.looks.push_back((now, info));
        Ok(stats)
    }

    async fn oldest(&self, info: &ConsumerInfo) -> Result<Option<WaitingMessage>, Reason> {
        let settled_through = match (info.num_ack_pending, info.num_pending) {
            (0, 0) => return Ok(None),
            (0, _) => info.delivered.stream_seq,
            _ => info.ack_floor.stream_seq,
        };
        let Consumer { api, stream, .. } = &self.consumer;
        let mut browser = Browser::open(api.connection(), stream).await?;
        let filters = info.config.effective_filters();
        let (stream, first) = (browser.info(), *browser.held().start());
        let mut patterns = filters.iter().flat_map(|it| SubjectPattern::new(it));
        // The stream's info tells of its first message, which spares reading it.
        if first > settled_through
            && patterns.any(|filter| stream.lies_within(&filter))
            && let Some(time) = stream.first_time_ns()
        {
            return Ok(Some(WaitingMessage {
                sequence: first,
                stored_at: Timestamp::from_nanos(time),
            }));
        }
        browser.select(settled_through + 1..=*browser.held().end(), &filters);
        Ok(browser.next().await?.map(|record| WaitingMessage {
            sequence: record.origin.position(),
            stored_at: record.origin.timestamp(),
        }))
    }

    async fn dead_letters(&self) -> Result<Option<u64>, ApiError> {
        let (api, Some(subject)) = (&self.consumer.api, &self.letters) else {
            return Ok(None);
        };
        let unheld = || ApiError::other(format!("no stream holds {subject}"));
        let stream = api.stream_for(subject).await?.ok_or_else(unheld)?;
        let mut count = 0;
        for filter in letter_filters(&api.stream_info(&stream).await?, subject) {
            count += api.count_messages(&stream, &filter).await?;
        }
        Ok(Some(count))
    }
}

fn lag(info: &ConsumerInfo) -> u64 {
    info.num_pending + info.num_ack_pending
}

async fn look(consumer: &Consumer) -> Result<ConsumerInfo, OpenError> {
    let fault = match consumer.find().await {
        Ok(Some(info)) => return Ok(info),
        Ok(None) => Finding::error(
            format_args!("{consumer} does not exist"),
            "Start a worker, or check nats.consumer",
        ),
        Err(error) => checks::unanswered(consumer, "look up", &error),
    };
    Err(fault.refusal())
}
