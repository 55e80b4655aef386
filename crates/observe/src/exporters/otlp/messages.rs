//! The part of OTLP's metrics service that we use. The tags are those of its `.proto` files.

use nats_sink_model::json::Json;
use nats_sink_model::json_object;
use nats_sink_model::metrics::{Kind, Row};
use nats_sink_model::record::Timestamp;
use prost::Message;

use crate::policy::Approved;

const CUMULATIVE: i32 = 2;

#[derive(Message)]
pub struct Request {
    #[prost(message, required, tag = "1")]
    resource_metrics: ResourceMetrics,
}

#[derive(Message)]
struct ResourceMetrics {
    #[prost(message, required, tag = "1")]
    resource: Resource,
    #[prost(message, required, tag = "2")]
    scope_metrics: ScopeMetrics,
}

#[derive(Message)]
struct Resource {
    #[prost(message, repeated, tag = "1")]
    attributes: Vec<Attribute>,
}

#[derive(Message)]
struct Attribute {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(message, required, tag = "2")]
    value: Text,
}

/// Both `AnyValue` and `InstrumentationScope`, of which we use the first field.
#[derive(Message)]
struct Text {
    #[prost(string, required, tag = "1")]
    text: String,
}

#[derive(Message)]
struct ScopeMetrics {
    #[prost(message, required, tag = "1")]
    scope: Text,
    #[prost(message, repeated, tag = "2")]
    metrics: Vec<Metric>,
}

#[derive(Message)]
struct Metric {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    description: String,
    #[prost(string, tag = "3")]
    unit: String,
    #[prost(message, optional, tag = "5")]
    gauge: Option<Series>,
    #[prost(message, optional, tag = "7")]
    sum: Option<Series>,
}

/// Both `Sum` and `Gauge`, for which the last two fields stay unset.
#[derive(Message)]
struct Series {
    #[prost(message, required, tag = "1")]
    point: Point,
    #[prost(int32, tag = "2")]
    temporality: i32,
    #[prost(bool, tag = "3")]
    is_monotonic: bool,
}

#[derive(Message)]
struct Point {
    #[prost(fixed64, tag = "2")]
    start_nanos: u64,
    #[prost(fixed64, tag = "3")]
    time_nanos: u64,
    /// A member of a `oneof`, so a zero must be written too.
    #[prost(double, required, tag = "4")]
    value: f64,
    #[prost(message, repeated, tag = "7")]
    attributes: Vec<Attribute>,
}

#[derive(Message)]
struct Answer {
    #[prost(message, optional, tag = "1")]
    partial_success: Option<PartialSuccess>,
}

#[derive(Message)]
struct PartialSuccess {
    #[prost(int64, tag = "1")]
    rejected_points: i64,
}

pub fn rejected_points(answer: &[u8]) -> Option<i64> {
    Some(
        Answer::decode(answer)
            .ok()?
            .partial_success?
            .rejected_points,
    )
}

impl Request {
    pub fn new(approved: &Approved, resource: &[(&str, &str)], scope: String) -> Self {
        let resource = Resource {
            attributes: resource.iter().copied().map(Attribute::new).collect(),
        };
        let metrics = approved
            .rows()
            .iter()
            .map(|row| Metric::new(approved, row))
            .collect();
        let scope_metrics = ScopeMetrics {
            scope: Text { text: scope },
            metrics,
        };
        Self {
            resource_metrics: ResourceMetrics {
                resource,
                scope_metrics,
            },
        }
    }

    pub fn to_json(&self) -> Json {
        let ResourceMetrics {
            resource,
            scope_metrics,
        } = &self.resource_metrics;
        let scope = json_object! {
            "scope": Json::object([("name", scope_metrics.scope.text.as_str().into())]),
            "metrics": Json::array(scope_metrics.metrics.iter().map(Metric::to_json)),
        };
        let resource = json_object! {
            "resource": Json::object([("attributes", attributes_json(&resource.attributes))]),
            "scopeMetrics": Json::array([scope]),
        };
        Json::object([("resourceMetrics", Json::array([resource]))])
    }
}

impl Attribute {
    fn new((key, value): (impl Into<String>, impl Into<String>)) -> Self {
        Self {
            key: key.into(),
            value: Text { text: value.into() },
        }
    }
}

fn attributes_json(attributes: &[Attribute]) -> Json {
    Json::array(attributes.iter().map(|Attribute { key, value }| {
        let value = Json::object([("stringValue", value.text.as_str().into())]);
        Json::object([("key", key.as_str().into()), ("value", value)])
    }))
}

impl Metric {
    fn new(approved: &Approved, row: &Row) -> Self {
        let is_sum = row.kind == Kind::Counter;
        let nanos = |time: Timestamp| time.epoch_nanos().try_into().unwrap_or_default();
        let series = Some(Series {
            point: Point {
                start_nanos: approved.started_at.filter(|_| is_sum).map_or(0, nanos),
                time_nanos: nanos(approved.taken_at),
                value: row.value,
                attributes: row.labels.iter().map(Attribute::new).collect(),
            },
            temporality: if is_sum { CUMULATIVE } else { 0 },
            is_monotonic: is_sum,
        });
        let (sum, gauge) = if is_sum {
            (series, None)
        } else {
            (None, series)
        };
        Self {
            name: approved.full_name(row),
            description: row.description().into(),
            // As nats-sinks has it for every metric. Backends put the unit into the name.
            unit: "1".into(),
            gauge,
            sum,
        }
    }

    fn to_json(&self) -> Json {
        let texts = [
            ("name", &self.name),
            ("description", &self.description),
            ("unit", &self.unit),
        ];
        let metric = Json::object(texts.map(|(key, text)| (key, text.as_str().into())));
        let points =
            |series: &Series| Json::object([("dataPoints", Json::array([series.point.to_json()]))]);
        match (&self.sum, &self.gauge) {
            (Some(sum), _) => {
                let sum = points(sum)
                    .with("aggregationTemporality", sum.temporality)
                    .with("isMonotonic", sum.is_monotonic);
                metric.with("sum", sum)
            }
            (None, gauge) => metric.with("gauge", gauge.as_ref().map(points)),
        }
    }
}

impl Point {
    fn to_json(&self) -> Json {
        let mut point = json_object! {
            "asDouble": self.value,
            "timeUnixNano": self.time_nanos.to_string(),
        };
        if self.start_nanos > 0 {
            point = point.with("startTimeUnixNano", self.start_nanos.to_string());
        }
        if !self.attributes.is_empty() {
            point = point.with("attributes", attributes_json(&self.attributes));
        }
        point
    }
}
