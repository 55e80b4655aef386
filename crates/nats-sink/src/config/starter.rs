//! A first config, put together from flags and checked like any other.

use nats_sink_model::config::{ConfigErrors, Document};
use nats_sink_model::json::Json;

use super::{Config, PipelineConfig};

pub struct Starter(Document);

impl Starter {
    /// With the settings that let a local sink work at once. It reads all of `stream`.
    pub fn new(url: &str, stream: &str, sink_type: &str) -> Result<Self, ConfigErrors> {
        let sink_type = nats_sink_sinks::normalise_name(sink_type);
        let mut starter = Self(Document::parse("the new config", b"{}")?);
        starter.set("nats.url", url, "--url");
        starter.set("nats.stream", stream, "--stream");
        starter.set("nats.consumer", format!("{sink_type}-sink"), "--sink");
        starter.set("nats.subject", ">", "the stream's subjects");
        starter.set("sink.type", sink_type.as_str(), "--sink");
        for (key, value) in sink_defaults(&sink_type, &file_stem(stream)) {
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
    let plain = |letter: char| match letter.is_ascii_alphanumeric() {
        true => letter.to_ascii_lowercase(),
        false => '_',
    };
    stream.chars().map(plain).collect()
}

fn sink_defaults(sink_type: &str, stem: &str) -> Vec<(&'static str, Json)> {
    let creates = ("auto_create", true.into());
    match sink_type {
        "file" | "spool" => vec![("directory", stem.into())],
        "review_package" => vec![("enabled", true.into()), ("directory", stem.into())],
        "duckdb" | "sqlite" => vec![("path", format!("{stem}.{sink_type}").into()), creates],
        "mysql" | "oracle" | "postgres" => vec![creates],
        "archive" => {
            let folder = std::path::absolute(stem).ok();
            let url =
                folder.and_then(|it| Some(format!("file://{}", it.to_str()?.replace('%', "%25"))));
            Vec::from_iter(url.map(|url| ("url", url.into())))
        }
        _ => Vec::new(),
    }
}
