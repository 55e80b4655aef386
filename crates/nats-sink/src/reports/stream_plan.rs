//! The stream and the permissions that a config needs, worked out without a server.

use std::iter::once;

use clap::ValueEnum;
use nats_sink_model::json::Json;
use nats_sink_model::json_object;

use crate::config::PipelineConfig;

const USUAL_DUPLICATE_WINDOW_SECONDS: u32 = 120;

const NOTES: [&str; 4] = [
    "No server was asked or changed to make this plan.",
    "Apply it with an account other than the worker's.",
    "The worker's account needs only to pull, to ACK, to read consumer info, to receive replies and to publish any dead letters.",
    "Whatever the stream's settings, a message is acknowledged only after its commit.",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Retention {
    Limits,
    Interest,
    Workqueue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Discard {
    Old,
    New,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Storage {
    File,
    Memory,
}

#[derive(clap::Args)]
pub struct StreamSettings {
    /// When messages leave the stream.
    #[arg(long, default_value = "limits", ignore_case = true)]
    retention: Retention,
    /// Which messages a full stream drops.
    #[arg(long, default_value = "old", ignore_case = true)]
    discard: Discard,
    /// Where the server keeps messages.
    #[arg(long, default_value = "file", ignore_case = true)]
    storage: Storage,
    /// How many servers keep the stream.
    #[arg(long, value_name = "COUNT", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=5))]
    replicas: u32,
    /// How long the server remembers a Nats-Msg-Id.
    #[arg(long, value_name = "SECONDS", default_value_t = USUAL_DUPLICATE_WINDOW_SECONDS, value_parser = clap::value_parser!(u32).range(1..=604_800))]
    duplicate_window_seconds: u32,
}

pub struct StreamPlan<'a> {
    pub config: &'a PipelineConfig,
    pub stream: StreamSettings,
}

impl StreamPlan<'_> {
    pub fn to_json(&self) -> Json {
        let nats = &self.config.nats;
        json_object! {
            "stream": nats.stream.as_str(),
            "subjects": Json::array(self.subjects()),
            "durable_consumer": nats.consumer.as_str(),
            "recommended_stream_settings": Json::object(self.settings()),
            "runtime_permissions": Json::array(self.runtime()),
            "administration_permissions": Json::array(self.administration()),
            "nats_cli_example": self.command_line(),
            "notes": Json::array(NOTES),
            "warnings": Json::array(self.warnings()),
        }
    }

    /// The headings are those of nats-sinks, which scripts look for.
    pub fn to_text(&self) -> String {
        let nats = &self.config.nats;
        let settings = self.settings().map(|(name, value)| match value {
            Json::String(text) => format!("  {name}: {text}"),
            number => format!("  {name}: {number}"),
        });
        let parts = [
            "JetStream stream management plan".to_owned(),
            format!("Stream: {}", nats.stream.as_str()),
            format!("Durable consumer: {}", nats.consumer),
            list("Subjects", &self.subjects()),
            format!("Recommended stream settings:\n{}", settings.join("\n")),
            list("Runtime permissions to keep narrow", &self.runtime()),
            list(
                "Administrative permissions for a separate setup identity",
                &self.administration(),
            ),
            format!("NATS CLI example:\n  {}", self.command_line()),
            list("Notes", &NOTES),
        ];
        let warnings = self.warnings();
        let warnings = (!warnings.is_empty()).then(|| list("Warnings", &warnings));
        Vec::from_iter(parts.into_iter().chain(warnings)).join("\n")
    }

    fn subjects(&self) -> Vec<&str> {
        let subjects = self.config.subjects().iter();
        subjects.map(|subject| subject.as_str()).collect()
    }

    fn settings(&self) -> [(&'static str, Json); 5] {
        let stream = &self.stream;
        let window_seconds = stream.duplicate_window_seconds;
        [
            ("retention", word(stream.retention).into()),
            ("discard", word(stream.discard).into()),
            ("storage", word(stream.storage).into()),
            ("replicas", stream.replicas.into()),
            ("duplicate_window_seconds", window_seconds.into()),
        ]
    }

    fn runtime(&self) -> Vec<String> {
        let nats = &self.config.nats;
        let (api, stream, consumer) = (nats.api_prefix(), nats.stream.as_str(), &nats.consumer);
        let mut subjects = vec![
            format!("{api}.CONSUMER.MSG.NEXT.{stream}.{consumer}"),
            format!("{api}.CONSUMER.INFO.{stream}.{consumer}"),
            format!("$JS.ACK.{stream}.{consumer}.>"),
            format!("{}.>", nats.inbox_prefix.as_deref().unwrap_or("_INBOX")),
        ];
        let dead_letter = &self.config.dead_letter;
        if let (true, Some(name)) = (dead_letter.enabled, &dead_letter.create_stream) {
            subjects.push(format!("{api}.STREAM.CREATE.{}", name.as_str()));
        }
        subjects
    }

    fn administration(&self) -> [String; 5] {
        let nats = &self.config.nats;
        let (api, stream, consumer) = (nats.api_prefix(), nats.stream.as_str(), &nats.consumer);
        [
            format!("{api}.STREAM.CREATE.{stream}"),
            format!("{api}.STREAM.UPDATE.{stream}"),
            format!("{api}.STREAM.INFO.{stream}"),
            format!("{api}.STREAM.NAMES"),
            format!("{api}.CONSUMER.DURABLE.CREATE.{stream}.{consumer}"),
        ]
    }

    fn command_line(&self) -> String {
        format!(
            "nats stream add {} --subjects {} --retention {} --discard {} --storage {} \
             --replicas {} --dupe-window {}s",
            shell_word(self.config.nats.stream.as_str()),
            shell_word(&self.subjects().join(",")),
            word(self.stream.retention),
            word(self.stream.discard),
            word(self.stream.storage),
            self.stream.replicas,
            self.stream.duplicate_window_seconds
        )
    }

    fn warnings(&self) -> Vec<&'static str> {
        let risks = [
            (
                self.stream.replicas == 1,
                "replicas=1 keeps one copy, which is lost with its server",
            ),
            (
                self.stream.storage == Storage::Memory,
                "memory storage loses a server's copy of the messages when it restarts",
            ),
            (
                self.stream.discard == Discard::New,
                "discard=new makes publishes fail once the stream is full, so publishers must handle that",
            ),
            (
                self.stream.retention == Retention::Interest,
                "interest retention deletes what every consumer has acknowledged, so that cannot be replayed",
            ),
            (
                self.stream.retention == Retention::Workqueue,
                "workqueue retention gives each message to one consumer, so no second sink can store it",
            ),
            (
                self.stream.duplicate_window_seconds < USUAL_DUPLICATE_WINDOW_SECONDS,
                "duplicate_window_seconds is under the usual 120, so a publisher's late retry may be stored twice",
            ),
        ];
        let present = risks.into_iter().filter(|(applies, _)| *applies);
        present.map(|(_, warning)| warning).collect()
    }
}

fn word(choice: impl ValueEnum) -> String {
    let value = choice.to_possible_value();
    value.map_or_else(String::new, |value| value.get_name().to_owned())
}

fn list(heading: &str, items: &[impl AsRef<str>]) -> String {
    let items = items.iter().map(|item| format!("\n  - {}", item.as_ref()));
    once(format!("{heading}:")).chain(items).collect()
}

/// Quoted if a POSIX shell could read anything into it.
fn shell_word(text: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"%+,-./:=@_".contains(&byte);
    if text.bytes().all(is_plain) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r#"'"'"'"#))
    }
}
