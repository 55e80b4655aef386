//! Every check that `doctor` makes of NATS.

use nats_sink_model::record::SubjectPattern;

use super::permissions::Needs;
use super::{Finding, Severity, timing};
use crate::api::{ApiError, code};
use crate::config::{ConsumerMode, Sections};
use crate::connection::Connection;
use crate::consumer::{Consumer, ConsumerInfo, Definition, Settings, checks};
use crate::dead_letters::check_capture;
use crate::source::choose_consumer;
use crate::stream::StreamInfo;

/// The findings of each check, under its name. It asks questions, and makes or moves no consumer.
/// `mirrors_bucket` says that a table is to equal the stream, which is a key-value bucket.
pub async fn check_setup(
    connection: &Connection,
    sections: Sections<'_>,
    mirrors_bucket: bool,
) -> Vec<(&'static str, Vec<Finding>)> {
    let (consumer, definition, mode) = choose_consumer(connection, &sections);
    let stream = consumer.api.stream_info(&consumer.stream).await;
    let found = if definition.is_temporary() {
        Ok(None)
    } else {
        consumer.find().await
    };
    let is_no_stream = |error: &ApiError| error.code() == Some(code::NO_STREAM);
    if stream.as_ref().is_err_and(is_no_stream) || found.as_ref().is_err_and(is_no_stream) {
        return vec![("stream", vec![checks::no_stream(&consumer)])];
    }
    let mut of_stream = vec![describe_stream(&consumer, &stream)];
    let stream = stream.ok();
    let bucket = stream.as_ref().filter(|_| mirrors_bucket);
    of_stream.extend(bucket.and_then(silent_expiry));
    let mut report = vec![("stream", of_stream)];
    let setup = Setup {
        consumer,
        definition,
        mode,
        stream,
    };
    report.extend(setup.subjects().await.map(|one| ("subjects", vec![one])));
    let Setup { consumer, .. } = &setup;
    let mut needs = Needs {
        consumer,
        sections: &sections,
        submission: None,
    };
    match &found {
        Ok(found) => {
            let (settings, is_submitted) = setup.settings(found.as_ref());
            report.push(("consumer", setup.consumer(found.as_ref(), &settings).await));
            report.push(("ack_wait", timing::check(consumer, &sections, &settings)));
            needs.submission = is_submitted.then_some(settings);
        }
        Err(error) => {
            let finding = Finding::unanswered(format_args!("look up {consumer}"), error);
            report.push(("consumer", vec![finding]));
        }
    }
    report.push(("permissions", needs.check().await));
    report.push(("dead_letters", setup.dead_letters(&sections).await));
    report
}

fn describe_stream(consumer: &Consumer, stream: &Result<StreamInfo, ApiError>) -> Finding {
    let name = &consumer.stream;
    match stream {
        Ok(stream) if stream.refuses_new_messages() => Finding::warning(
            format_args!("stream \"{name}\" is full, and refuses new messages"),
            "Raise its limits",
        ),
        Ok(stream) => Finding::ok(format_args!(
            "stream \"{name}\" holds {} message(s), with {} retention",
            stream.state.messages, stream.config.retention
        )),
        // A worker does without it.
        Err(error) => Finding::unanswered(
            format_args!("check stream \"{name}\" and its subjects"),
            error,
        )
        .rated(Severity::Skipped),
    }
}

fn silent_expiry(bucket: &StreamInfo) -> Option<Finding> {
    let (config, name) = (&bucket.config, &bucket.config.name);
    let expires = config.max_age > 0 || config.allow_msg_ttl;
    (expires && config.subject_delete_marker_ttl == 0).then(|| {
        Finding::warning(
            format_args!(
                "the keys of \"{name}\" can expire with no marker, which leaves their rows"
            ),
            "Give the bucket a marker TTL, which needs nats-server 2.11",
        )
    })
}

struct Setup {
    consumer: Consumer,
    definition: Definition,
    mode: ConsumerMode,
    /// `None` if we may not ask.
    stream: Option<StreamInfo>,
}

impl Setup {
    async fn subjects(&self) -> Option<Finding> {
        let stream = self.stream.as_ref()?;
        if let Some(finding) = checks::filters(&self.consumer, &self.definition, stream).await {
            return Some(finding);
        }
        let filters = self.definition.filters();
        let patterns = Vec::from_iter(filters.iter().flat_map(|it| SubjectPattern::new(it)));
        let is_read = |subject: &SubjectPattern| patterns.iter().any(|it| it.covers(subject));
        let subjects = stream.config.subjects.iter().map(String::as_str);
        let unread: Vec<_> = subjects
            .filter(|subject| !SubjectPattern::new(subject).is_ok_and(|it| is_read(&it)))
            .collect();
        let (filters, unread) = (filters.join(", "), unread.join(", "));
        Some(Finding::ok(if unread.is_empty() {
            format!("{filters} covers every subject that the stream lists")
        } else {
            format!("{filters} is in the stream, and leaves out some or all of {unread}")
        }))
    }

    /// The settings that a worker would run with, and whether it would send them to the server.
    fn settings(&self, found: Option<&ConsumerInfo>) -> (Settings, bool) {
        let Self {
            definition, mode, ..
        } = self;
        match found.map(|found| &found.config) {
            None => (
                definition.for_creation(&self.consumer.name),
                *mode != ConsumerMode::BindOnly,
            ),
            Some(found) if *mode == ConsumerMode::Reconcile => (
                definition.for_update(found),
                !definition.drift(found).is_empty(),
            ),
            Some(found) => (found.clone(), false),
        }
    }

    async fn consumer(&self, found: Option<&ConsumerInfo>, settings: &Settings) -> Vec<Finding> {
        let (consumer, stream) = (&self.consumer, self.stream.as_ref());
        let mut findings = vec![self.agreement(found)];
        findings.extend(checks::lost_payloads(consumer, settings, stream));
        if !self.definition.is_temporary() {
            findings.extend(consumer.find_name_clash(found.is_some()).await);
        }
        let Some(found) = found else {
            return findings;
        };
        if let Some(stream) = stream {
            findings.extend(checks::position(consumer, found, stream).await);
        }
        if found.paused {
            findings.push(Finding::warning(
                format_args!("{consumer} is paused"),
                "Resume it with `nats consumer resume`",
            ));
        }
        if settings
            .limit("max_ack_pending")
            .is_some_and(|most| found.num_ack_pending >= most)
        {
            findings.push(Finding::warning(
                format_args!("{consumer} is at max_ack_pending, so no new message is delivered"),
                "If that lasts, see the worker's log for why it cannot settle its messages",
            ));
        }
        findings
    }

    fn agreement(&self, found: Option<&ConsumerInfo>) -> Finding {
        let (consumer, definition, mode) = (&self.consumer, &self.definition, self.mode);
        let drift = found.map(|found| definition.drift(&found.config));
        let fault = match &drift {
            Some(drift) => checks::drift(consumer, drift, mode),
            None => checks::creation(consumer, definition, mode),
        };
        fault.unwrap_or_else(|| {
            Finding::ok(match drift.as_deref() {
                None if definition.is_temporary() => "each run makes its own consumer".into(),
                None => format!("`run` will create {consumer}"),
                Some([]) => format!("{consumer} agrees with the config"),
                Some(drift) => format!("`run` will update {consumer}: {}", checks::list(drift)),
            })
        })
    }

    async fn dead_letters(&self, sections: &Sections<'_>) -> Vec<Finding> {
        let Some(subject) = sections.dead_letter.active_subject() else {
            return vec![Finding::warning(
                "there is no dead-letter subject in use, so a message that can never be stored \
                 stays unacknowledged",
                "Set dead_letter.enabled, and as dead_letter.subject a subject of another stream",
            )];
        };
        let mut findings = Vec::new();
        let api = &self.consumer.api;
        if let Some(holder) = check_capture(api, &subject, sections, &mut findings).await {
            let name = &holder.config.name;
            if findings.is_empty() {
                let message = format!("stream \"{name}\" takes the letters on {subject}");
                findings.push(Finding::ok(message));
            }
            if sections.dead_letter.include_payload {
                findings.push(self.letter_size(name, &holder));
            }
        }
        findings
    }

    fn letter_size(&self, name: &str, holder: &StreamInfo) -> Finding {
        let server_limit = self.consumer.api.client().max_payload();
        let limit_of = |stream: Option<&StreamInfo>| {
            let own = stream.and_then(StreamInfo::max_message_bytes);
            own.map_or(server_limit, |own| own.min(server_limit))
        };
        let (largest, limit) = (limit_of(self.stream.as_ref()), limit_of(Some(holder)));
        // A letter holds the payload in base64.
        let room = limit / 4 * 3;
        if room >= largest {
            return Finding::ok(format_args!(
                "a letter has room for a payload of {largest} bytes, the stream's largest"
            ));
        }
        let message = format!(
            "a payload of over about {room} bytes fits a letter only if it compresses, and the \
             stream takes up to {largest}"
        );
        // Every server with default settings has this gap, so it is worth no warning there.
        if limit < server_limit {
            Finding::warning(message, format_args!("Raise max_msg_size of \"{name}\""))
        } else {
            Finding::ok(message)
        }
    }
}
