use nats_sink_model::json::Json;
use nats_sink_model::json_object;
use nats_sink_model::metrics::{Kind, Row, Spec};

use super::formats;

/// List every metric that a snapshot can hold
#[derive(Debug, clap::Args)]
pub struct Describe {
    /// How to print them
    #[arg(long, short, default_value = "table")]
    format: Format,
    /// List the metrics that nats-sinks lacks too
    #[arg(long)]
    include_extra: bool,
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
        let specs = || Spec::all().filter(|spec| self.include_extra || !spec.is_extra);
        let rows: Vec<_> = specs().map(row).collect();
        match self.format {
            Format::Table => formats::table(&rows),
            Format::Json => format!("{:#}", Json::array(specs().map(spec_json))),
            Format::Names => formats::each_line(&rows, Row::name),
        }
    }
}

/// The word that nats-sinks lists an observation under is `histogram`, though it has no buckets.
pub fn catalogue_kind(spec: Spec) -> &'static str {
    match spec.kind {
        Kind::Observation => "histogram",
        kind => kind.as_str(),
    }
}

pub fn spec_json(spec: Spec) -> Json {
    json_object! {
        "description": spec.description,
        "kind": catalogue_kind(spec),
        "name": spec.name,
    }
}
