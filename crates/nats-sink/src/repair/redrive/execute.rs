//! Carries out a plan, on the pipeline that the worker uses.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use nats_sink_jetstream::{Browser, DeadLetter, OpenError};
use nats_sink_model::json::Json;
use nats_sink_model::json_object;
use nats_sink_model::record::{Reason, Record, Rejection};
use nats_sink_pipeline::ports::{DeadLetters, Proof};
use nats_sink_pipeline::runtime::{OnProgress, Report, Until};
use tokio::sync::Mutex;

use super::Plan;
use super::plan::{Job, KeptLetters, MessageKey, key_of};
use super::restore::Restorer;
use crate::config::Destination;
use crate::repair::AckLimits;
use crate::repair::sequential::{RecordReader, Sequential};
use crate::worker::PipelineBuilder;

const NOT_CORRECTED: &str = "the sink kept a record that it already had under this key. Unless \
                             that is this correction, remove the record and try again";

pub struct Outcome {
    run: Report,
    removed: usize,
    staying: KeptLetters,
    held_back: usize,
}

/// What became of a job. One that has none was not settled.
enum JobOutcome {
    /// With how many letters were removed.
    Done(usize),
    Stays(Reason),
}

struct Redrive {
    browser: Browser,
    restorer: Restorer,
    jobs: Vec<Job>,
    is_correction: bool,
    removes_at_once: bool,
    next_job: Mutex<usize>,
    outcomes: Mutex<HashMap<MessageKey, JobOutcome>>,
}

impl Plan<'_> {
    pub async fn execute(
        self,
        on_progress: OnProgress,
        stop: impl Future<Output = ()>,
    ) -> Result<Outcome, OpenError> {
        if let Some(obstacle) = self.obstacle() {
            return Err(OpenError::Config(obstacle.into()));
        }
        let builder = PipelineBuilder::from_config(self.config, Arc::default());
        let builder = builder.map_err(OpenError::Config)?;
        builder.check_sinks().await;
        let is_correction = self.request.correction.is_some();
        let removes = !self.request.keep_letters;
        let count = self.jobs.len() as u64;
        let redrive = Arc::new(Redrive {
            browser: self.browser,
            restorer: self.restorer,
            jobs: self.jobs,
            is_correction,
            removes_at_once: removes && !is_correction,
            next_job: Mutex::default(),
            outcomes: Mutex::default(),
        });
        let source = Sequential::new(redrive.clone(), count, AckLimits::of(self.config, &builder));
        let pipeline = builder.build(Arc::new(source), Some(redrive.clone()));
        let run = pipeline.run(Until::Drained(on_progress), stop).await;

        // To most sinks a correction is a duplicate of the body that it corrects.
        let replaces = |sink: &Destination<'_>| sink.config.facts().on_duplicate.replaces();
        let is_lost = run.tally.stored == 0 && !self.sinks.iter().all(replaces);
        let mut outcome = Outcome {
            run,
            removed: 0,
            held_back: self.held_back.count(),
            staying: KeptLetters::default(),
        };
        let mut outcomes = std::mem::take(&mut *redrive.outcomes.lock().await);
        for job in &redrive.jobs {
            let ended = match outcomes.remove(&job.key) {
                Some(JobOutcome::Done(_)) if is_correction && is_lost => {
                    JobOutcome::Stays(NOT_CORRECTED.into())
                }
                Some(JobOutcome::Done(_)) if is_correction && removes => redrive.remove(job).await,
                Some(ended) => ended,
                None => JobOutcome::Stays("the run ended before it was stored".into()),
            };
            match ended {
                JobOutcome::Done(removed) => outcome.removed += removed,
                JobOutcome::Stays(reason) => outcome.staying.add(reason, job.letter, job.key.0),
            }
        }
        Ok(outcome)
    }
}

impl Redrive {
    async fn remove(&self, job: &Job) -> JobOutcome {
        for letter in job.other_letters.iter().chain([&job.letter]) {
            if let Err(cause) = self.browser.delete(*letter).await {
                return JobOutcome::Stays(format!("its message is stored; {cause}").into());
            }
        }
        JobOutcome::Done(job.other_letters.len() + 1)
    }

    async fn note(&self, key: MessageKey, ended: JobOutcome) {
        self.outcomes.lock().await.insert(key, ended);
    }
}

#[async_trait]
impl RecordReader for Redrive {
    async fn next(&self) -> Result<Option<(u64, Record)>, Reason> {
        let mut next = self.next_job.lock().await;
        while let Some(job) = self.jobs.get(*next) {
            let message = self.browser.get(job.letter).await?;
            let number = *next as u64;
            *next += 1;
            let letter = message.and_then(|message| DeadLetter::parse(&message).ok());
            // In a stream that was re-created, the sequence is another letter's.
            let letter = letter.filter(|it| it.origin.stream_sequence == job.key.0);
            let letter = letter.ok_or_else(|| Reason::new("it was removed during the run"));
            match letter.and_then(|letter| self.restorer.restore(&letter)) {
                Ok(mut record) => {
                    record.origin.timestamp_ns = job.origin.timestamp_ns;
                    record.origin.stream_created_ns = job.origin.stream_created_ns;
                    return Ok(Some((number, record)));
                }
                Err(reason) => self.note(job.key, JobOutcome::Stays(reason)).await,
            }
        }
        Ok(None)
    }

    async fn settled(&self, number: u64, proof: Proof) {
        let job = &self.jobs[number as usize];
        let ended = match proof {
            Proof::Committed | Proof::Filtered if self.removes_at_once => self.remove(job).await,
            Proof::Filtered if self.is_correction => {
                JobOutcome::Stays("the config filters the corrected message".into())
            }
            Proof::Committed | Proof::Filtered => JobOutcome::Done(0),
            Proof::Ignored => JobOutcome::Stays("routing sends it to no required sink".into()),
            Proof::DeadLettered => return,
        };
        self.note(job.key, ended).await;
    }
}

/// A message that is rejected again has its letter already.
#[async_trait]
impl DeadLetters for Redrive {
    async fn publish(&self, record: &Record, rejection: &Rejection) -> Result<(), Reason> {
        let ended = JobOutcome::Stays(Reason::new(rejection));
        self.note(key_of(&record.origin), ended).await;
        Ok(())
    }

    fn fate(&self) -> &'static str {
        "was rejected again"
    }
}

impl Outcome {
    /// `None` if every selected message is stored or filtered.
    pub fn failure(&self) -> Option<Reason> {
        let left = self.staying.count() + self.held_back;
        let stays = || (left > 0).then(|| format!("{left} dead letter(s) stay").into());
        self.run.failure.clone().or_else(stays)
    }

    pub fn to_json(&self) -> Json {
        json_object! {
            "complete": self.failure().is_none(),
            "written": self.run.tally.stored,
            "duplicate": self.run.tally.duplicates,
            "filtered": self.run.tally.filtered,
            "failed": self.staying.count(),
            "letters_removed": self.removed,
            "staying": self.staying.to_json(),
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (tally, removed, staying) = (&self.run.tally, self.removed, &self.staying);
        let (stored, duplicates, failed) = (tally.stored, tally.duplicates, staying.count());
        let filtered = match tally.filtered {
            0 => String::new(),
            count => format!(", filtered {count}"),
        };
        write!(
            out,
            "Written {stored}, duplicate {duplicates}{filtered}, failed {failed}; removed {removed} letter(s).{staying}"
        )
    }
}
