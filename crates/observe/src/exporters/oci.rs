//! OCI Monitoring's PostMetricData.

use nats_sink_model::config::setting::First;
use nats_sink_model::config::{Int, Map, NULL, Reader, empty_object, expand_home};
use nats_sink_model::json::Json;
use nats_sink_model::metrics::Row;
use nats_sink_model::record::Reason;
use nats_sink_model::{choice, text};
use nats_sink_net::Response;
use nats_sink_net::oci::{self, OciCredentials};

use super::{Dimensions, answer_json, count_at, require_set, with_dimensions};
use crate::export::{
    Exporter, Plan, Posts, Signing, Summary, Verdict, Window, by_status, exporter_section,
};
use crate::policy::Approved;
use crate::policy::text::{
    BaseUrl, FilePath, check_pairs, harmless, keep_if, printable, region, require_https, word,
};

const PRIVATE: [&str; 4] = ["compartment", "ocid", "resource", "tenancy"];

choice! { pub enum Auth { Instance = "instance_principal", Resource = "resource_principal", File = "config_file" } }
choice! { pub enum Atomicity { Atomic = "ATOMIC", NonAtomic = "NON_ATOMIC" } }
text! { pub struct Region = |text| region(text, "eu-frankfurt-1") }
text! { pub struct Group = |text| harmless(word(text, 255, First::Letter, "$-._")?, &PRIVATE) }
text! { pub struct ProfileName = |text| word(text, 128, First::Any, "-.:_") }

text! {
    pub struct Namespace = |text| {
        let name = word(text, 255, First::Letter, "_")?;
        let is_reserved = ["oci_", "oracle_"].iter().any(|start| name.to_lowercase().starts_with(start));
        keep_if(!is_reserved, &name, || "must not start with oci_ or oracle_".into())
    }
}

text! {
    pub struct Compartment = |text| {
        let id = word(text, 255, First::Letter, "-._")?;
        let is_ocid = id.strip_prefix("ocid1.compartment.").is_some_and(|rest| !rest.is_empty());
        keep_if(is_ocid, &id, || "must be a compartment's OCID, which starts with ocid1.compartment.".into())
    }
}

exporter_section! {
    OciMonitoring, timeout 5.0, {
        metric_namespace: Namespace = "nats_sinks_metrics",
        region: Option<Region> = NULL,
        endpoint: Option<BaseUrl> = NULL,
        allow_http: Option<bool> = NULL,
        compartment_id: Option<Compartment> = NULL,
        resource_group: Option<Group> = NULL,
        auth_mode: Auth = "instance_principal",
        config_file: Option<FilePath> = NULL,
        profile: ProfileName = "DEFAULT",
        batch_atomicity: Atomicity = "ATOMIC",
        dimensions: Map<String> = Json::object([("source", "nats_sinks".into())]),
        metadata: Map<String> = empty_object(),
        include_metric_labels_as_dimensions: bool = false,
        max_metrics_per_request: Int<1, 50> = 20,
        max_request_bytes: Int<1024, 1_048_576> = 1_048_576,
    }
    check = |oci: &mut OciMonitoring, reader: &mut Reader| {
        require_https("endpoint", oci.endpoint.as_deref(), oci.allow_http, reader);
        let set = [
            ("region", oci.region.is_some()),
            ("compartment_id", oci.compartment_id.is_some()),
            ("config_file", oci.auth_mode != Auth::File || oci.config_file.is_some()),
        ];
        require_set(oci.enabled, &set, reader);
        let is_unused = oci.enabled && oci.auth_mode != Auth::File && oci.config_file.is_some();
        reader.require(!is_unused, "config_file", "needs auth_mode \"config_file\"");
        reader.require(!oci.dimensions.is_empty(), "dimensions", "must hold at least one entry");
        let name = |text: &str| harmless(printable(text, 256)?, &PRIVATE);
        check_pairs(&mut oci.dimensions, "dimensions", 10, [name, |text| printable(text, 512)], reader);
        check_pairs(&mut oci.metadata, "metadata", 10, [name, |text| printable(text, 256)], reader);
    }
}

/// What differs between a request and what a dry run prints of it, as nats-sinks does.
struct Form<'a> {
    atomicity_key: &'static str,
    data_key: &'static str,
    compartment_key: &'static str,
    group_key: &'static str,
    compartment: &'a str,
}

impl Exporter for OciMonitoring {
    const TITLE: &str = "OCI Monitoring";
    const SECTION: &str = "oci_monitoring";

    fn plan(&self, approved: &Approved) -> Result<Plan, Reason> {
        let wants_labels = self.include_metric_labels_as_dimensions;
        let rows = with_dimensions(approved, &self.dimensions, wants_labels, 20)?;
        let requests = |form: Form<'_>| -> Vec<_> {
            let request = |rows: &[(&Row, Dimensions<'_>)]| {
                let data = rows
                    .iter()
                    .map(|(row, dimensions)| self.datum(approved, row, dimensions, &form));
                Json::object([
                    (form.atomicity_key, self.batch_atomicity.as_str().into()),
                    (form.data_key, Json::array(data)),
                ])
            };
            rows.chunks(self.max_metrics_per_request.usize())
                .map(request)
                .collect()
        };
        let sent = requests(Form {
            atomicity_key: "batchAtomicity",
            data_key: "metricData",
            compartment_key: "compartmentId",
            group_key: "resourceGroup",
            compartment: self.compartment_id.as_deref().unwrap_or_default(),
        });
        let shown = Json::Array(requests(Form {
            atomicity_key: "batch_atomicity",
            data_key: "metric_data",
            compartment_key: "compartment_id",
            group_key: "resource_group",
            compartment: "<redacted>",
        }));
        let max_bytes = self.max_request_bytes.usize();
        Ok(Plan::from(Posts {
            shown,
            signing: Signing::Oci(self.credentials()?),
            window: Some(Window {
                taken_at: approved.taken_at,
                minutes_past: 120,
                minutes_ahead: 10,
            }),
            judge,
            summary: Summary::Counts,
            ..Posts::each(self.url(), sent, rows.len(), max_bytes)
        }))
    }
}

impl OciMonitoring {
    fn url(&self) -> String {
        let region = self.region.as_deref().unwrap_or_default();
        let domain = oci::domain(self.compartment_id.as_deref().unwrap_or_default());
        let public = format!("https://telemetry-ingestion.{region}.{domain}");
        format!(
            "{}/20180401/metrics",
            self.endpoint.as_deref().unwrap_or(&public)
        )
    }

    fn credentials(&self) -> Result<OciCredentials, Reason> {
        Ok(match self.auth_mode {
            Auth::Instance => OciCredentials::InstancePrincipal,
            Auth::Resource => OciCredentials::ResourcePrincipal,
            Auth::File => OciCredentials::ConfigFile {
                path: expand_home(
                    self.config_file.as_deref().unwrap_or_default(),
                    "config_file",
                )?,
                profile: self.profile.to_string(),
            },
        })
    }

    fn datum(
        &self,
        approved: &Approved,
        row: &Row,
        dimensions: &Dimensions<'_>,
        form: &Form<'_>,
    ) -> Json {
        let point = Json::object([("timestamp", approved.time_text().into())])
            .with("value", row.value)
            .with("count", 1);
        let pairs = dimensions
            .iter()
            .map(|(name, value)| (*name, (*value).into()));
        let mut datum = Json::object([("name", approved.full_name(row).into())])
            .with("namespace", self.metric_namespace.as_str())
            .with(form.compartment_key, form.compartment)
            .with("dimensions", Json::object(pairs))
            .with("datapoints", Json::array([point]));
        if let Some(group) = &self.resource_group {
            datum = datum.with(form.group_key, group.as_str());
        }
        if !self.metadata.is_empty() {
            let metadata = self
                .metadata
                .iter()
                .map(|(name, value)| (name, value.as_str().into()));
            datum = datum.with("metadata", Json::object(metadata));
        }
        datum
    }
}

/// The others of the request are stored, so it must not be sent again.
fn judge(response: &Response) -> Verdict {
    match count_at(&answer_json(response), "failedMetricsCount") {
        Some(count @ 1..) => {
            Verdict::Refused(format!("the service rejected {count} metric(s)").into())
        }
        _ => by_status(response),
    }
}

#[cfg(test)]
mod tests {
    use nats_sink_model::config::Setting;

    use super::*;

    #[test]
    fn metrics_go_to_the_ingestion_host_of_the_compartments_realm() {
        for (realm, domain) in [
            ("oc1", "oraclecloud.com"),
            ("oc4", "oraclegovcloud.uk"),
            ("oc20", "oraclecloud20.com"),
        ] {
            let text = format!(
                r#"{{"region": "eu-a-1", "compartment_id": "ocid1.compartment.{realm}..a"}}"#
            );
            let url = OciMonitoring::from_json(&text).unwrap().url();
            assert_eq!(
                url,
                format!("https://telemetry-ingestion.eu-a-1.{domain}/20180401/metrics")
            );
        }
    }
}
