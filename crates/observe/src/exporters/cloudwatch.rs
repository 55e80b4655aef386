//! Amazon CloudWatch's PutMetricData.

use nats_sink_model::config::setting::First;
use nats_sink_model::config::{Int, Map, NULL, Reader, empty_object};
use nats_sink_model::json::Json;
use nats_sink_model::metrics::Row;
use nats_sink_model::record::Reason;
use nats_sink_model::text;
use nats_sink_net::{Response, aws};

use super::{Dimensions, answer_json, require_set, with_dimensions};
use crate::export::{
    Exporter, Header, Plan, Posts, Signing, Summary, Verdict, Window, by_status, exporter_section,
    http_error,
};
use crate::policy::Approved;
use crate::policy::text::{check_pairs, harmless, keep_if, region, word};

text! { pub struct Region = |text| region(text, "eu-west-1") }

text! {
    pub struct Namespace = |text| {
        let name = word(text, 255, First::Any, "-./_")?;
        keep_if(!name.starts_with("AWS/"), &name, || "must not start with AWS/".into())
    }
}

text! {
    pub struct Unit = |text| {
        let size = text.strip_suffix("/Second").unwrap_or(text);
        let is_scaled = |prefix: &&str| matches!(size.strip_prefix(*prefix), Some("bytes" | "bits"));
        let is_known = matches!(text, "None" | "Percent" | "Seconds" | "Milliseconds" | "Microseconds")
            || matches!(size, "Count" | "Bytes" | "Bits")
            || ["Kilo", "Mega", "Giga", "Tera"].iter().any(is_scaled);
        keep_if(is_known, text, || "must be a CloudWatch unit, such as \"None\" or \"Count\"".into())
    }
}

exporter_section! {
    CloudWatch, timeout 5.0, {
        metric_namespace: Namespace = "nats-sinks/metrics",
        region: Option<Region> = NULL,
        unit: Unit = "None",
        storage_resolution: Int<1, 60> = 60,
        dimensions: Map<String> = empty_object(),
        include_metric_labels_as_dimensions: bool = false,
        max_metrics_per_request: Int<1, 1000> = 20,
        max_request_bytes: Int<1024, 1_048_576> = 1_048_576,
    }
    check = |cloud: &mut CloudWatch, reader: &mut Reader| {
        require_set(cloud.enabled, &[("region", cloud.region.is_some())], reader);
        reader.require(matches!(cloud.storage_resolution.get(), 1 | 60), "storage_resolution", "must be 1 or 60");
        let name = |text: &str| harmless(word(text, 255, First::Any, "-./:_")?, &[]);
        let value = |text: &str| word(text, 255, First::Any, "-./:_");
        check_pairs(&mut cloud.dimensions, "dimensions", 10, [name, value], reader);
    }
}

impl Exporter for CloudWatch {
    const TITLE: &str = "Amazon CloudWatch";
    const SECTION: &str = "cloudwatch";

    fn plan(&self, approved: &Approved) -> Result<Plan, Reason> {
        let wants_labels = self.include_metric_labels_as_dimensions;
        let rows = with_dimensions(approved, &self.dimensions, wants_labels, 30)?;
        let request = |rows: &[(&Row, Dimensions<'_>)]| {
            let data = rows
                .iter()
                .map(|(row, dimensions)| self.datum(approved, row, dimensions));
            Json::object([("MetricData", Json::array(data))])
                .with("Namespace", self.metric_namespace.as_str())
        };
        let requests: Vec<_> = rows
            .chunks(self.max_metrics_per_request.usize())
            .map(request)
            .collect();
        let region = self.region.as_deref().unwrap_or_default();
        let url = format!("https://monitoring.{region}.{}/", aws::domain(region));
        let max_bytes = self.max_request_bytes.usize();
        Ok(Plan::from(Posts {
            headers: vec![
                Header::Fixed("content-type", "application/x-amz-json-1.0"),
                Header::Fixed(
                    "x-amz-target",
                    "GraniteServiceVersion20100801.PutMetricData",
                ),
                Header::Fixed("x-amzn-query-mode", "true"),
            ],
            signing: Signing::Aws {
                service: "monitoring",
                service_id: "cloudwatch",
                region: region.into(),
            },
            window: Some(Window {
                taken_at: approved.taken_at,
                minutes_past: 14 * 24 * 60,
                minutes_ahead: 120,
            }),
            judge,
            summary: Summary::Counts,
            ..Posts::each(url, requests, rows.len(), max_bytes)
        }))
    }
}

impl CloudWatch {
    fn datum(&self, approved: &Approved, row: &Row, dimensions: &Dimensions<'_>) -> Json {
        let datum = Json::object([("MetricName", approved.full_name(row).into())])
            .with("Value", row.value)
            .with("Timestamp", approved.taken_at.epoch_micros() / 1_000_000)
            .with("Unit", self.unit.as_str())
            .with("StorageResolution", self.storage_resolution.get());
        let pair = |(name, value): (&&str, &&str)| {
            Json::object([("Name", (*name).into()), ("Value", (*value).into())])
        };
        if dimensions.is_empty() {
            datum
        } else {
            datum.with("Dimensions", Json::array(dimensions.iter().map(pair)))
        }
    }
}

/// CloudWatch throttles with status 400.
fn judge(response: &Response) -> Verdict {
    match answer_json(response).get("__type").and_then(Json::as_str) {
        Some(kind) if kind.contains("Throttl") => http_error(response, true, " for throttling"),
        _ => by_status(response),
    }
}
