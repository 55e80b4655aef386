//! Which of an archive's messages a restore would publish, and where.

use std::fmt;

use nats_sink_jetstream::OpenError;
use nats_sink_jetstream::connection::Connection;
use nats_sink_jetstream::restore::{Extent, Progress, RestorePlan, RestoreRequest};
use nats_sink_model::record::Reason;
use nats_sink_storage::archive::{ArchivePlan, Life, Selection};

use super::Request;
use crate::repair::from_archive::OpenedArchive;

pub struct Plan<'a> {
    pub(super) archive: &'a OpenedArchive,
    pub(super) request: &'a Request,
    pub(super) messages: ArchivePlan,
    /// `None` unless the messages are of exactly one life.
    pub(super) target: Option<RestorePlan>,
    /// Each is a sentence without its full stop.
    pub refusals: Vec<String>,
    warnings: Vec<String>,
}

impl<'a> Plan<'a> {
    pub async fn make(
        connection: &Connection,
        archive: &'a OpenedArchive,
        request: &'a Request,
    ) -> Result<Self, OpenError> {
        let messages = select(archive, request).await?;
        let mut plan = Self {
            refusals: messages.refusals.clone(),
            warnings: messages.warnings.clone(),
            archive,
            request,
            messages,
            target: None,
        };
        match &plan.messages.lives.clone()[..] {
            [life] => plan.aim(connection, life).await?,
            [] if !plan.refusals.is_empty() => {}
            [] => plan.refuse("the archive has no message in that range".into()),
            lives => plan.refuse(format!(
                "the stream was created {0} times, and repeats its sequences. Choose one of the \
                 lives above, with --life 1 to --life {0}",
                lives.len()
            )),
        }
        Ok(plan)
    }

    pub fn is_complete(&self) -> bool {
        let progress = self.target.as_ref().map(|target| target.progress);
        progress == Some(Progress::Complete)
    }

    fn refuse(&mut self, why: String) {
        self.refusals.push(why);
    }

    async fn aim(&mut self, connection: &Connection, life: &Life) -> Result<(), Reason> {
        let extent = Extent {
            stream: self.messages.selection.stream.clone(),
            first_sequence: *life.sequences.start(),
            first_time_ns: *life.times_ns.start(),
            last_sequence: *life.sequences.end(),
            last_time_ns: *life.times_ns.end(),
            messages: life.messages,
        };
        let source = &self.archive.source;
        let recorded = source.stream_settings(&extent.stream, extent.last_time_ns);
        let request = RestoreRequest {
            stream: self.request.stream.clone(),
            recorded_settings: recorded.await?,
            extent,
            changes: self.request.changes.clone(),
            next_sequence: self.request.next_sequence,
        };
        let target = RestorePlan::make(connection, request).await?;
        self.refusals.extend_from_slice(&target.refusals);
        if let Some(earlier) = &target.earlier
            && let Some(now) = self.count_again(earlier, life).await?
            && now > earlier.messages
        {
            self.refuse(format!(
                "the archive has gained {} message(s) before sequence {} since the restore began, \
                 and a stream takes none between others. Delete the stream, and restore it again",
                now - earlier.messages,
                earlier.last_sequence
            ));
        }
        if self.refusals.is_empty() && target.progress != Progress::Complete {
            self.warn_of_what_follows(&target, life).await?;
        }
        self.target = Some(target);
        Ok(())
    }

    /// Once the stream has taken a new message, it is too late to learn of these.
    async fn warn_of_what_follows(
        &mut self,
        target: &RestorePlan,
        life: &Life,
    ) -> Result<(), Reason> {
        if target.progress == Progress::Empty {
            let closed = "the stream takes no other messages during the restore";
            self.warnings.push(closed.into());
        }
        self.warnings.extend_from_slice(&target.warnings);
        if self.request.next_sequence.is_none() {
            self.warnings.push(format!(
                "a sink that got further than sequence {} would meet new messages under sequences \
                 that it has, and make them wait. If one did, give --next-sequence, above its last",
                target.last_position()
            ));
        }
        let afterwards = Selection {
            times_ns: life.times_ns.end().saturating_add(1)..=i64::MAX,
            ..Selection::all(&self.messages.selection.stream)
        };
        let later = self.archive.source.plan(&afterwards).await?.messages;
        if later > 0 {
            self.warnings.push(format!(
                "the archive has {later} later message(s), which would stand between these and new \
                 ones. So that the stream can be restored again, give its workers a new archive"
            ));
        }
        Ok(())
    }

    /// How many messages the archive now has in the range of an earlier run, unless ours is shorter.
    async fn count_again(&self, earlier: &Extent, life: &Life) -> Result<Option<u64>, Reason> {
        if *life.sequences.end() <= earlier.last_sequence {
            return Ok((*life.sequences.end() == earlier.last_sequence).then_some(life.messages));
        }
        let selection = Selection {
            sequences: earlier.first_sequence..=earlier.last_sequence,
            ..self.messages.selection.clone()
        };
        Ok(Some(self.archive.source.plan(&selection).await?.messages))
    }
}

async fn select(archive: &OpenedArchive, request: &Request) -> Result<ArchivePlan, OpenError> {
    let mut selection = Selection {
        sequences: request.sequences.clone(),
        times_ns: request.times_ns.clone(),
        accepts_incomplete: request.accepts_incomplete,
        ..Selection::all(request.from_stream.as_ref().unwrap_or(&request.stream))
    };
    let mut plan = archive.source.plan(&selection).await?;
    if plan.lives.is_empty() {
        let streams = archive.source.streams().await?;
        match &streams[..] {
            _ if streams.is_empty() || streams.contains(&selection.stream) => {}
            [only] if request.from_stream.is_none() => {
                selection.stream.clone_from(only);
                plan = archive.source.plan(&selection).await?;
            }
            _ => {
                return Err(OpenError::Config(Reason::new(format_args!(
                    "the archive has no stream \"{}\". Give one of these as --from-stream: {}",
                    selection.stream,
                    streams.join(", ")
                ))));
            }
        }
    }
    let Some(number) = request.life else {
        return Ok(plan);
    };
    let life = plan.lives.get(number.wrapping_sub(1)).ok_or_else(|| {
        let lives = plan.lives.len();
        OpenError::Config(format!("--life counts from 1, and the archive has {lives}").into())
    })?;
    (selection.sequences, selection.times_ns) = (life.sequences.clone(), life.times_ns.clone());
    Ok(archive.source.plan(&selection).await?)
}

impl fmt::Display for Plan<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (from, to) = (&self.messages.selection.stream, &self.request.stream);
        write!(out, "Archive:   {}, stream {from}", self.archive.url)?;
        write!(out, "\n{}", self.messages.lines())?;
        if let Some(target) = self.target.as_ref().filter(|it| it.refusals.is_empty()) {
            let state = match target.progress {
                Progress::Missing => "will be created".into(),
                Progress::Empty => "is empty".into(),
                Progress::Before(next) => format!("has the messages before sequence {next}"),
                Progress::Complete => "has been restored".into(),
            };
            write!(out, "\nStream:    {to}, which {state}")?;
            let subjects = Reason::new(target.subjects().join(", "));
            write!(out, "\nSubjects:  {subjects}")?;
            if target.progress != Progress::Complete {
                let next = target.last_position() + 1;
                write!(
                    out,
                    "\nPlaces:    {}; new messages begin at {next}",
                    Places(target.shift)
                )?;
            }
        }
        self.warnings
            .iter()
            .try_for_each(|text| write!(out, "\nWarning:   {text}"))
    }
}

/// By how much the sequences are shifted.
struct Places(u64);

impl fmt::Display for Places {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            0 => out.write_str("each message keeps its sequence"),
            shift => write!(
                out,
                "each sequence grows by {shift}, because the stream has used the old ones"
            ),
        }
    }
}
