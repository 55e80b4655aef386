//! One file for each exporter: its section of the policy, and what it makes of approved rows.

mod alloy;
mod azure;
mod cloudwatch;
mod datadog;
mod elastic;
mod oci;
mod otlp;
mod prometheus;
mod splunk;
mod statsd;
mod syslog;

use std::collections::BTreeMap;

use nats_sink_model::config::{Map, Reader};
use nats_sink_model::json::Json;
use nats_sink_model::metrics::Row;
use nats_sink_model::record::Reason;
use nats_sink_net::Response;

pub use self::alloy::Alloy;
pub use self::azure::Azure;
pub use self::cloudwatch::CloudWatch;
pub use self::datadog::Datadog;
pub use self::elastic::Elastic;
pub use self::oci::OciMonitoring;
pub use self::otlp::Otlp;
pub use self::prometheus::Prometheus;
pub use self::splunk::Splunk;
pub use self::statsd::Statsd;
pub use self::syslog::Syslog;
use crate::policy::Approved;

/// Reports each of these fields that an enabled exporter lacks.
fn require_set(enabled: bool, fields: &[(&str, bool)], reader: &mut Reader) {
    for (field, is_set) in fields {
        reader.require(
            !enabled || *is_set,
            field,
            "is required when enabled is true",
        );
    }
}

/// The name of the tag, dimension or field that tells workers apart.
const WORKER_ID: &str = "worker_id";

type Dimensions<'a> = BTreeMap<&'a str, &'a str>;

/// Each row with the worker's id, the fixed dimensions and its own labels. If labels are not wanted,
/// a row that has some is left out, because it would pass for the total.
fn with_dimensions<'a>(
    approved: &'a Approved,
    fixed: &'a Map<String>,
    wants_labels: bool,
    most: usize,
) -> Result<Vec<(&'a Row, Dimensions<'a>)>, Reason> {
    let rows = approved
        .rows()
        .iter()
        .filter(|row| wants_labels || row.labels.is_empty());
    let describe = |row: &'a Row| {
        let pairs = fixed.iter().chain(&row.labels);
        let pairs = pairs.map(|(name, value)| (&**name, &**value));
        let worker = approved.worker_id.as_deref().map(|id| (WORKER_ID, id));
        let dimensions: Dimensions<'a> = worker.into_iter().chain(pairs).collect();
        if dimensions.len() <= most {
            Ok((row, dimensions))
        } else {
            Err(format!(
                "{} has more than {most} dimensions with its labels and {WORKER_ID}",
                row.metric
            )
            .into())
        }
    };
    rows.map(describe).collect()
}

/// For formats that have no labels: `.name.value` for each.
fn label_suffix(row: &Row) -> String {
    let part = |(name, value)| format!(".{name}.{value}");
    row.labels.iter().map(part).collect()
}

/// Null unless the answer is JSON.
fn answer_json(response: &Response) -> Json {
    let body = response.body.as_ref().ok();
    body.and_then(|body| Json::parse(body).ok())
        .unwrap_or_default()
}

/// A whole number, which protobuf's JSON puts in quotes.
fn count_at(parent: &Json, key: &str) -> Option<i64> {
    match parent.get(key)? {
        Json::String(digits) => digits.parse().ok(),
        value => value.as_number()?.as_i64(),
    }
}
