//! A first config, put together from flags and checked like any other.

use std::path::Path;

use nats_sink_model::config::{ConfigErrors, Document, System, Unset, is_yaml_name, to_yaml};
use nats_sink_model::json::Json;

use super::{Config, LoadOptions, PipelineConfig, context};

/// The line that stands above a setting in YAML.
#[rustfmt::skip]
const COMMENTS: &[(&str, &str)] = &[
    ("nats", "What to read. Any value may hold ${NAME} or ${file:PATH}."),
    ("nats.context", "The servers and the login come from this context of the NATS CLI."),
    ("nats.consumer", "Remembers the position, so give each config its own."),
    ("sink", "Where to store it. A message is acknowledged only after its commit."),
    ("sink.auto_create", "Creates the table if it is missing."),
    ("sink.fields", "The columns for the payload's values. With `event_columns: []` the table has no others."),
    ("sink.upsert_key", "The newest message with these values gives the row."),
    ("dead_letter", "A message that can never be stored goes here; `nats-sink dlq list` shows them."),
    ("dead_letter.create_stream", "The first run creates it, unless a stream holds that subject."),
];

pub struct Starter(Document);

impl Starter {
    /// With the settings that let a local sink work at once. It reads all of `stream`, through a
    /// consumer that is named after the sink and the `table`.
    pub fn new(
        url: &str,
        stream: &str,
        sink_type: &str,
        table: Option<&str>,
    ) -> Result<Self, ConfigErrors> {
        let sink_type = nats_sink_storage::spec::normalise_name(sink_type);
        let mut starter = Self(Document::parse("the new config", b"{}")?);
        starter.set("nats.url", url, "--url");
        starter.set("nats.stream", stream, "--stream");
        let purpose = table.map_or("sink".into(), file_stem);
        starter.set("nats.consumer", format!("{sink_type}-{purpose}"), "--sink");
        starter.set("nats.subject", ">", "the stream's subjects");
        starter.set("sink.type", sink_type.as_str(), "--sink");
        // An unknown type is refused when the config is read.
        let spec = nats_sink_sinks::find(&sink_type);
        let settings = spec.map(|spec| (spec.starter)(&file_stem(stream)));
        for (key, value) in settings.unwrap_or_default() {
            starter.set(&format!("sink.{key}"), value, "the default of --sink");
        }
        Ok(starter)
    }

    /// A fault in the setting will name `source`.
    pub fn set(&mut self, dotted: &str, value: impl Into<Json>, source: &str) {
        self.0.set(dotted, value.into(), source);
    }

    pub fn remove(&mut self, dotted: &str) {
        self.0.remove(dotted);
    }

    /// Applies a `--set PATH=VALUE`. A reference in it is written as it is.
    pub fn assign(&mut self, assignment: &str) -> Result<(), ConfigErrors> {
        self.0.assign(assignment, "--set")
    }

    /// Takes the servers and the login from a context of the NATS CLI.
    pub fn use_context(&mut self, name: &str) {
        context::choose(&mut self.0, name);
    }

    /// Turns dead letters on, with a subject and a stream of this consumer's own, unless settings
    /// for them were given.
    pub fn add_dead_letters(&mut self) -> Result<(), ConfigErrors> {
        const SOURCE: &str = "the default of dead letters";
        let PipelineConfig {
            nats, dead_letter, ..
        } = self.read()?;
        if self.0.has("dead_letter.enabled") && !dead_letter.enabled {
            return Ok(());
        }
        self.set("dead_letter.enabled", true, SOURCE);
        if dead_letter.subject.is_none() {
            let (stream, consumer) = (file_stem(&nats.stream), file_stem(&nats.consumer));
            self.set(
                "dead_letter.subject",
                format!("dead-letters.{stream}.{consumer}"),
                SOURCE,
            );
            if dead_letter.create_stream.is_none() {
                let name = format!("DEAD_{stream}_{consumer}").to_ascii_uppercase();
                self.set("dead_letter.create_stream", name, SOURCE);
            }
        }
        Ok(())
    }

    /// Values from outside need not be at hand, as when they are only where the worker runs.
    pub fn read(&self) -> Result<PipelineConfig, ConfigErrors> {
        let options = LoadOptions {
            unset: Unset::Warn,
            ..LoadOptions::default()
        };
        Ok(Config::complete(self.0.clone(), &options, System::default())?.pipeline)
    }

    /// The config to connect with, for which all that `nats` needs must be at hand.
    pub fn read_for_connecting(&self) -> Result<PipelineConfig, ConfigErrors> {
        if let Some(mut nats) = self.0.clone().split_off("nats") {
            nats.fill(&mut System::default(), Unset::Refuse)?;
            context::apply(&mut nats, Unset::Refuse, &mut Vec::new())?;
        }
        self.read()
    }

    /// YAML with comments if the file's name asks for that, and else JSON.
    pub fn text_for(&self, file: Option<&Path>) -> Result<String, ConfigErrors> {
        // Read with its references still in place, only to learn which values are no text.
        let (settings, _) = self.0.read_with(|root, reader| {
            Config::read(&self.0, root, &[], reader);
            reader.faults.clear();
            Some(reader.as_understood(root))
        })?;
        Ok(if file.is_some_and(is_yaml_name) {
            to_yaml(&settings, COMMENTS)
        } else {
            format!("{settings:#}")
        })
    }
}

fn file_stem(stream: &str) -> String {
    let plain = stream.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    plain.to_ascii_lowercase()
}
