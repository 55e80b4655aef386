use nats_sink_model::json::Json;
use nats_sink_model::metrics::{Kind, Row, Spec};

use super::formats;

/// List every metric that a snapshot can hold
#[derive(Debug, clap::Args)]
pub struct Describe {
    /// How to print them
    #[arg(long, short, default_value = "table")]
    format: Format,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Names,
}

impl Describe {
    pub(super) fn run(self) -> String {
        let row = |spec: Spec| Row::new(spec.kind, spec.name, None, 0.0);
        let rows: Vec<_> = Spec::all().map(row).collect();
        match self.format {
            Format::Table => formats::table(&rows),
            Format::Json => format!("{:#}", Json::array(Spec::all().map(spec_json))),
            Format::Names => formats::each_line(&rows, Row::name),
        }
    }
}

fn spec_json(spec: Spec) -> Json {
    // The word that nats-sinks prints here, though there are no buckets.
    let kind = match spec.kind {
        Kind::Observation => "histogram",
        kind => kind.as_str(),
    };
    Json::object([
        ("description", spec.description.into()),
        ("kind", kind.into()),
        ("name", spec.name.into()),
    ])
}
