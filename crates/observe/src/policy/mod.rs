//! The sharing policy: which metrics may leave the machine, and to where. By default, none.

mod subjects;
#[cfg(test)]
mod tests;
pub mod text;

use std::path::Path;

use nats_sink_model::config::{
    ConfigErrors, Document, EMPTY_LIST, MAX_CONFIG_BYTES, NULL, Setting, System, Unset,
    empty_object, is_yaml_name, to_yaml,
};
use nats_sink_model::json::Json;
use nats_sink_model::metrics::{Gauge, Kind, Namespace, Row, Snapshot, Spec};
use nats_sink_model::record::{Reason, Timestamp};
use nats_sink_model::{choice, section};

pub use self::subjects::SubjectHint;
use self::subjects::SubjectMetrics;
use self::text::{MetricName, MetricPattern};
use crate::exporters::{
    Alloy, Azure, CloudWatch, Datadog, Elastic, OciMonitoring, Otlp, Prometheus, Splunk, Statsd,
    Syslog,
};
use crate::files;
use crate::monitoring::Monitoring;

choice! { pub enum Schema { V1 = "nats_sinks.observability.policy.v1" } }

section! {
    pub struct Policy {
        schema: Schema = Schema::V1.as_str(),
        /// The name under which nats-sinks writes `schema`.
        schema_id: Schema = Schema::V1.as_str(),
        enabled: bool = false,
        namespace: Namespace = "nats_sinks",
        allowed_metrics: Vec<MetricName> = EMPTY_LIST,
        allowed_metric_patterns: Vec<MetricPattern> = EMPTY_LIST,
        denied_metrics: Vec<MetricName> = EMPTY_LIST,
        denied_metric_patterns: Vec<MetricPattern> = EMPTY_LIST,
        include_observations: bool = false,
        include_legacy: bool = false,
        /// True unless it is set. nats-sinks refuses the name, so it is written only if it is set.
        include_worker_id: Option<bool> = NULL,
        subjects: Vec<SubjectHint> = EMPTY_LIST,
        subject_metrics: SubjectMetrics = empty_object(),
        prometheus: Prometheus = empty_object(),
        otlp: Otlp = empty_object(),
        elastic: Elastic = empty_object(),
        grafana_alloy: Alloy = empty_object(),
        splunk_hec: Splunk = empty_object(),
        statsd: Statsd = empty_object(),
        datadog: Datadog = empty_object(),
        oci_monitoring: OciMonitoring = empty_object(),
        cloudwatch: CloudWatch = empty_object(),
        azure_monitor: Azure = empty_object(),
        syslog: Syslog = empty_object(),
        nats_server_monitoring: Monitoring = empty_object(),
    }
}

/// All that an exporter sees of a snapshot. Only [`Policy::approve`] can make one.
#[derive(Debug)]
pub struct Approved {
    pub namespace: Namespace,
    pub taken_at: Timestamp,
    /// When the counters were zero, if the snapshot says.
    pub started_at: Option<Timestamp>,
    /// Without it, a service would take two workers' figures for one series.
    pub worker_id: Option<String>,
    rows: Vec<Row>,
}

impl Approved {
    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    /// Such as `nats_sinks_nats_fetch_seconds_sum`.
    pub fn full_name(&self, row: &Row) -> String {
        format!("{}_{}", self.namespace, row.name().replace('.', "_"))
    }

    /// RFC 3339, in milliseconds.
    pub fn time_text(&self) -> String {
        let time = self.taken_at.to_datetime();
        time.to_rfc3339_opts(chrono::SecondsFormat::Millis, true)
    }
}

impl Policy {
    pub fn load(path: &Path) -> Result<Self, ConfigErrors> {
        Ok(Self::document(path)?.read()?.0)
    }

    /// The text of the policy in this file, less what came from outside and may be a secret.
    pub fn shown(path: &Path) -> Result<String, ConfigErrors> {
        let document = Self::document(path)?;
        let mut shown = document.read::<Self>()?.0.with_defaults();
        document.hide_outside_values(&mut shown);
        Ok(format!("{shown:#}"))
    }

    fn document(path: &Path) -> Result<Document, ConfigErrors> {
        let name = path.display().to_string();
        let bytes = files::read(path, MAX_CONFIG_BYTES)
            .map_err(|error| ConfigErrors(vec![format!("{name}: cannot read it: {error}")]))?;
        let mut document = Document::parse(&name, &bytes)?;
        document.fill(&mut System::default(), Unset::Refuse)?;
        Ok(document)
    }

    /// As YAML if `path` asks for that.
    pub fn text_for(&self, path: &Path) -> String {
        if is_yaml_name(path) {
            to_yaml(&self.with_defaults(), &[])
        } else {
            format!("{:#}", self.with_defaults())
        }
    }

    /// In a form that nats-sinks reads too, so a setting that it lacks is null unless it is set.
    fn with_defaults(&self) -> Json {
        let mut effective = self.effective();
        drop_nulls(&mut effective);
        if let Json::Object(members) = &mut effective {
            members.shift_remove("schema");
        }
        effective
    }

    pub fn approve(&self, snapshot: Snapshot) -> Result<Approved, Reason> {
        let time = |seconds: f64| Timestamp::from_micros((seconds * 1e6).round() as i64);
        let start = snapshot
            .rows
            .iter()
            .find(|row| row.metric == Gauge::StartEpochSeconds.name());
        let started_at = start.map(|row| time(row.value));
        let allowed = snapshot.rows.into_iter().filter(|row| self.allows(row));
        let (mut rows, families): (Vec<_>, _) =
            allowed.partition(|row| row.labels.is_empty() || row.is_extra());
        rows.extend(self.subject_metrics.admit(families)?);
        Ok(Approved {
            namespace: self.namespace.clone(),
            taken_at: time(snapshot.generated_at_epoch_seconds),
            started_at,
            worker_id: snapshot
                .worker_id
                .filter(|_| self.include_worker_id != Some(false)),
            rows,
        })
    }

    fn allows(&self, row: &Row) -> bool {
        let is_wanted = match Spec::named(&row.metric) {
            // A pattern that was reviewed for nats-sinks must not come to share more.
            Some(spec) if spec.is_extra => is_listed(row, &self.allowed_metrics, &[]),
            None if !(self.include_legacy && row.is_legacy()) => false,
            _ => is_listed(row, &self.allowed_metrics, &self.allowed_metric_patterns),
        };
        self.enabled
            && is_wanted
            && (self.include_observations || row.kind != Kind::Observation)
            && !is_listed(row, &self.denied_metrics, &self.denied_metric_patterns)
    }
}

/// A pattern may match `NAME`, or one figure of an observation as `NAME.sum`.
fn is_listed(row: &Row, names: &[MetricName], patterns: &[MetricPattern]) -> bool {
    let matches =
        |pattern: &MetricPattern| pattern.matches(&row.metric) || pattern.matches(&row.name());
    names.iter().any(|name| **name == row.metric) || patterns.iter().any(matches)
}

fn drop_nulls(value: &mut Json) {
    match value {
        Json::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(drop_nulls);
        }
        Json::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
