//! A first config, put together from flags and checked like any other.

use nats_sink_model::config::{ConfigErrors, Document};
use nats_sink_model::json::Json;

use super::{Config, PipelineConfig};

pub struct Starter(Document);

impl Starter {
    /// With the settings that let a local sink work at once. It reads all of `stream`.
    pub fn new(url: &str, stream: &str, sink_type: &str) -> Result<Self, ConfigErrors> {
        let sink_type = nats_sink_storage::spec::normalise_name(sink_type);
        let mut starter = Self(Document::parse("the new config", b"{}")?);
        starter.set("nats.url", url, "--url");
        starter.set("nats.stream", stream, "--stream");
        starter.set("nats.consumer", format!("{sink_type}-sink"), "--sink");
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

    pub fn read(&self) -> Result<PipelineConfig, ConfigErrors> {
        Ok(Config::of(&self.0, &[])?.pipeline)
    }

    pub fn to_json(&self) -> &Json {
        self.0.root()
    }
}

fn file_stem(stream: &str) -> String {
    let plain = stream.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    plain.to_ascii_lowercase()
}
