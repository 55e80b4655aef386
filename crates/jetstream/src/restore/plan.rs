//! What a restore would do to the stream as it is now. It only reads.

use nats_sink_model::record::Reason;
use serde_json::{Map, Value};

use super::settings::Settings;
use super::target::{Found, Target};
use crate::browse::Browser;
use crate::connection::Connection;
use crate::restored::marker::{Extent, Marker};
use crate::stream::StreamInfo;

pub struct RestoreRequest {
    pub stream: String,
    pub extent: Extent,
    /// The settings that the archive has, as JSON.
    pub recorded_settings: Option<String>,
    /// Settings of the JetStream API that replace the recorded ones, or the stream's own.
    pub changes: Map<String, Value>,
    /// The lowest sequence for the first message that is published afterwards.
    pub next_sequence: Option<u64>,
}

/// How far the stream is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Missing,
    Empty,
    /// An earlier run has restored all before this original sequence.
    Before(u64),
    Complete,
}

pub struct RestorePlan {
    pub progress: Progress,
    /// By how much the sequences must exceed the original ones, because the stream has used those.
    pub shift: u64,
    /// What an earlier run set out to restore, if this one continues it.
    pub earlier: Option<Extent>,
    /// Each is a sentence without its full stop.
    pub refusals: Vec<String>,
    pub warnings: Vec<String>,
    pub(super) request: RestoreRequest,
    pub(super) target: Target,
    /// What the stream is to have in the end.
    pub(super) settings: Settings,
    /// The one that the stream has now.
    pub(super) marker: Marker,
    pub(super) denies_purges: bool,
}

impl RestorePlan {
    pub async fn make(connection: &Connection, request: RestoreRequest) -> Result<Self, Reason> {
        let target = Target::new(connection, &request.stream);
        let found = target.find().await?;
        let mut plan = Self {
            progress: Progress::Missing,
            shift: 0,
            earlier: None,
            refusals: Vec::new(),
            warnings: Vec::new(),
            request,
            target,
            settings: Settings::default(),
            marker: Marker::default(),
            denies_purges: false,
        };
        if !connection.client().is_server_compatible(2, 10, 0) {
            plan.refuse(
                "a restore needs nats-server 2.10 or later. An older one has no stream metadata, \
                 so workers would store each restored message a second time",
            );
        }
        match found {
            Some(found) => plan.adopt(found).await?,
            None => plan.design()?,
        }
        if plan.progress != Progress::Complete {
            plan.settings.change(&plan.request.changes);
            let name = plan.request.stream.as_str().into();
            plan.settings.0.insert("name".into(), name);
            plan.check_retention();
            plan.check_subjects().await;
        }
        Ok(plan)
    }

    /// The subjects that the stream has in the end.
    pub fn subjects(&self) -> Vec<&str> {
        self.settings.subjects()
    }

    /// The stream's last sequence in the end.
    pub fn last_position(&self) -> u64 {
        let before_next = self.request.next_sequence.unwrap_or(0).saturating_sub(1);
        before_next.max(self.request.extent.last_sequence + self.shift)
    }

    fn refuse(&mut self, why: impl Into<String>) {
        self.refusals.push(why.into());
    }

    fn design(&mut self) -> Result<(), Reason> {
        match &self.request.recorded_settings {
            Some(recorded) => {
                let unreadable = |_| "the stream's settings in the archive are damaged";
                self.settings = serde_json::from_str(recorded).map_err(unreadable)?;
                self.settings.adapt(&mut self.warnings);
            }
            None if self.request.changes.contains_key("subjects") => {}
            None => self.refuse(
                "the stream is missing, and the archive has not recorded its settings. Give \
                 --subjects, or create the stream first",
            ),
        }
        Ok(())
    }

    async fn adopt(&mut self, Found { info, settings }: Found) -> Result<(), Reason> {
        self.marker = Marker::of(&info).unwrap_or_default();
        self.denies_purges = settings.is_on("deny_purge");
        self.settings = settings;
        self.settings.change(&self.marker.deferred);
        let (extent, last) = (&self.request.extent, info.state.last_seq);
        let earlier = self.marker.extent.clone();
        let earlier = earlier.filter(|it| it.starts_like(extent));
        let is_finished = self.marker.until_ns.is_some();
        // A work queue is empty once its messages are done, and they must not be done twice.
        let has_lost_all = info.state.messages == 0 && info.keeps_acknowledged_messages();
        if earlier.is_some() && !(is_finished && has_lost_all) {
            (self.earlier, self.shift) = (earlier, self.marker.shift);
            self.progress = Progress::Before((last + 1).saturating_sub(self.shift));
            if is_finished && self.holds_all(&info).await? {
                self.progress = Progress::Complete;
                return Ok(());
            } else if self.marker.is_out_of_order {
                self.refuse(out_of_order(&self.request.stream));
            } else if last > self.marker.through {
                self.refuse(holds_others(&info));
            }
        } else {
            self.progress = Progress::Empty;
            self.shift = (last + 1).saturating_sub(extent.first_sequence);
            match &self.marker.extent {
                _ if info.state.messages == 0 => {}
                Some(other) if !is_finished => self.refuse(format!(
                    "the stream is closed for another restore, of stream \"{}\". Finish that one \
                     with its archive and --start-sequence {}, or delete the stream",
                    other.stream, other.first_sequence
                )),
                _ => self.refuse(holds_others(&info)),
            }
        }
        self.check_existing(&info);
        Ok(())
    }

    /// The archive may have grown by the messages that the restored stream has taken since.
    async fn holds_all(&self, info: &StreamInfo) -> Result<bool, Reason> {
        let (extent, through) = (&self.request.extent, self.marker.through);
        if info.state.last_seq <= through {
            return Ok(self.last_position() <= through);
        } else if (self.earlier.as_ref()).is_some_and(|it| extent.last_sequence <= it.last_sequence)
        {
            return Ok(true);
        }
        let browser = Browser::open(self.target.api.connection(), &self.request.stream).await?;
        let last = browser.get(extent.last_sequence).await?;
        Ok(last.is_some_and(|it| it.origin.timestamp_ns == extent.last_time_ns))
    }

    fn check_existing(&mut self, info: &StreamInfo) {
        const ADVICE: &str = "Delete it, or name another stream";
        for (name, fault) in [
            ("sealed", "is sealed"),
            ("mirror", "is a mirror"),
            ("sources", "has sources, whose messages would come between"),
            ("allow_msg_counter", "takes only increments of counters"),
        ] {
            let is_closed_for_now = self.marker.deferred.contains_key(name);
            if !is_closed_for_now && self.settings.0.get(name).is_some_and(|it| *it != false) {
                self.refuse(format!("the stream {fault}. {ADVICE}"));
            }
        }
        let extent = &self.request.extent;
        let first = extent.first_sequence + self.shift;
        let is_dense =
            first <= info.state.last_seq + 1 && self.last_position() + 1 == first + extent.messages;
        if self.denies_purges && !is_dense {
            self.refuse(format!(
                "the stream denies purges, without which the gaps cannot be kept. {ADVICE}"
            ));
        }
        if self.settings.is("retention", "interest") && info.state.consumer_count == 0 {
            self.refuse(
                "the stream has interest retention and no consumer, so it would drop each \
                 message. Create its consumers first",
            );
        }
    }

    fn check_retention(&mut self) {
        let (settings, messages) = (&self.settings, self.request.extent.messages);
        let mut warn = |words: String| self.warnings.push(words);
        if settings.is("retention", "workqueue") {
            warn("the stream is a work queue, and gets the messages that were done too".into());
        }
        if let Some(age) = settings.limit("max_age") {
            let seconds = age / 1_000_000_000;
            warn(format!(
                "the stream's max_age ({seconds} s) counts anew for each restored message"
            ));
        }
        if let Some(bytes) = settings.limit("max_bytes") {
            let fate = match settings.is("discard", "new") {
                true => "stop the restore",
                false => "push out the oldest",
            };
            warn(format!(
                "each message grows by about 150 bytes, and those beyond the stream's max_bytes \
                 ({bytes}) {fate}. If it was nearly full, raise that with --setting max_bytes=N"
            ));
        }
        if settings.is_on("allow_rollup_hdrs") {
            warn("what a rollup removed comes back, such as the old values of a purged key".into());
        }
        if settings.is_on("allow_msg_ttl") {
            warn("a restored message does not expire by its own TTL".into());
        }
        let most = settings.limit("max_msgs").filter(|most| *most < messages);
        match most {
            Some(most) if settings.is("discard", "new") => self.refuse(format!(
                "the stream takes only {most} messages. Restore a shorter range, or give \
                 --setting max_msgs={messages}"
            )),
            Some(most) => warn(format!("the stream keeps only its last {most} messages")),
            None => {}
        }
    }

    /// The stream gets its subjects last, which is too late to learn that they are taken.
    async fn check_subjects(&mut self) {
        let mut taken = Vec::new();
        for subject in self.settings.subjects() {
            // A user who may not ask learns it from the server.
            if let Ok(Some(owner)) = self.target.api.stream_for(subject).await
                && owner != self.request.stream
            {
                taken.push(format!(
                    "stream \"{owner}\" already takes the subject {subject}. Give other --subjects"
                ));
            }
        }
        self.refusals.extend(taken);
    }
}

pub(super) fn holds_others(stream: &StreamInfo) -> String {
    format!(
        "stream \"{}\" holds other messages, up to sequence {}. Name another stream, or delete this \
         one once its messages are safe",
        stream.config.name, stream.state.last_seq
    )
}

pub(super) fn out_of_order(stream: &str) -> String {
    format!(
        "the server lost or refused a message and stored later ones, so stream \"{stream}\" is not \
         in the archive's order. Delete the stream, and restore it again"
    )
}
