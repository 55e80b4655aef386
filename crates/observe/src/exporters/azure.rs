//! Azure Monitor's custom metrics, which take one metric in each request.

use nats_sink_model::config::setting::First;
use nats_sink_model::config::{Int, Map, NULL, Reader, empty_object};
use nats_sink_model::json::Json;
use nats_sink_model::metrics::Row;
use nats_sink_model::record::Reason;
use nats_sink_model::{json_object, text};

use super::{Dimensions, require_set, with_dimensions};
use crate::export::{Exporter, Header, Plan, Posts, Summary, Window, exporter_section};
use crate::policy::Approved;
use crate::policy::text::{
    BaseUrl, Variable, check_pairs, harmless, keep_if, line, require_https, word,
};

text! {
    pub struct ResourceId = |text| {
        let id = line(text, 2048, " #%?\\")?;
        let lower = id.to_lowercase();
        let parts: Vec<_> = lower.split('/').filter(|part| !part.is_empty()).collect();
        let has = |part| parts.contains(&part);
        let is_whole = id.starts_with("/subscriptions/") && parts.len() >= 8 && has("resourcegroups") && has("providers");
        keep_if(is_whole && !id.contains("//") && !has(".."), &id, || {
            "must be /subscriptions/ID/resourceGroups/GROUP/providers/PROVIDER/TYPE/NAME".into()
        })
    }
}

text! {
    pub struct Location = |text| {
        let name = word(text, 64, First::Letter, "").ok().filter(|name| name.len() > 1);
        name.map(|name| name.to_lowercase()).ok_or_else(|| "must be a location, such as westeurope".into())
    }
}

text! {
    pub struct Namespace = |text| {
        let name = word(text, 255, First::Letter, "-./_")?;
        let is_reserved = ["azure/", "microsoft/"].iter().any(|start| name.to_lowercase().starts_with(start));
        keep_if(!is_reserved, &name, || "must not start with Azure/ or Microsoft/".into())
    }
}

exporter_section! {
    Azure, timeout 5.0, {
        resource_id: Option<ResourceId> = NULL,
        location: Option<Location> = NULL,
        endpoint: Option<BaseUrl> = NULL,
        allow_http: Option<bool> = NULL,
        metric_namespace: Namespace = "nats-sinks/metrics",
        token_env: Option<Variable> = NULL,
        dimensions: Map<String> = empty_object(),
        include_metric_labels_as_dimensions: bool = false,
        max_request_bytes: Int<1024, 1_048_576> = 1_048_576,
        verify_tls: bool = true,
    }
    check = |azure: &mut Azure, reader: &mut Reader| {
        require_https("endpoint", azure.endpoint.as_deref(), azure.allow_http, reader);
        let set = [
            ("resource_id", azure.resource_id.is_some()),
            ("location", azure.location.is_some()),
            ("token_env", azure.token_env.is_some()),
        ];
        require_set(azure.enabled, &set, reader);
        reader.require(azure.verify_tls, "verify_tls", "must be true");
        let rule = |text: &str| harmless(word(text, 255, First::Any, "-./:_")?, &["resource", "subscription", "tenant"]);
        check_pairs(&mut azure.dimensions, "dimensions", 10, [rule, rule], reader);
    }
}

impl Exporter for Azure {
    const TITLE: &str = "Azure Monitor";
    const SECTION: &str = "azure_monitor";

    fn plan(&self, approved: &Approved) -> Result<Plan, Reason> {
        let wants_labels = self.include_metric_labels_as_dimensions;
        let rows = with_dimensions(approved, &self.dimensions, wants_labels, 10)?;
        let documents: Vec<_> = rows
            .iter()
            .map(|(row, dimensions)| self.document(approved, row, dimensions))
            .collect();
        let max_bytes = self.max_request_bytes.usize();
        Ok(Plan::from(Posts {
            headers: vec![Header::token("Bearer ", self.token_env.as_deref())],
            window: Some(Window {
                taken_at: approved.taken_at,
                minutes_past: 20,
                minutes_ahead: 5,
            }),
            summary: Summary::CountsAndStatus,
            ..Posts::each(self.url(), documents, rows.len(), max_bytes)
        }))
    }
}

impl Azure {
    fn url(&self) -> String {
        let public = format!(
            "https://{}.monitoring.azure.com",
            self.location.as_deref().unwrap_or_default()
        );
        let resource = self
            .resource_id
            .as_deref()
            .unwrap_or_default()
            .trim_end_matches('/');
        format!(
            "{}{resource}/metrics",
            self.endpoint.as_deref().unwrap_or(&public)
        )
    }

    fn document(&self, approved: &Approved, row: &Row, dimensions: &Dimensions<'_>) -> Json {
        let series = Json::object(["min", "max", "sum"].map(|figure| (figure, row.value.into())))
            .with("count", 1)
            .with("dimValues", Json::array(dimensions.values().copied()));
        let base = Json::object([("metric", approved.full_name(row).into())])
            .with("namespace", self.metric_namespace.as_str())
            .with("dimNames", Json::array(dimensions.keys().copied()))
            .with("series", Json::array([series]));
        json_object! {
            "time": approved.time_text(),
            "data": Json::object([("baseData", base)]),
        }
    }
}

#[cfg(test)]
mod tests {
    use nats_sink_model::config::Setting;

    use super::*;

    #[test]
    fn metrics_go_to_the_resources_own_region() {
        let id = "/subscriptions/s/resourceGroups/g/providers/p/t/n";
        let azure = Azure::from_json(&format!(
            r#"{{"resource_id": "{id}/", "location": "WestEurope"}}"#
        ));
        assert_eq!(
            azure.unwrap().url(),
            format!("https://westeurope.monitoring.azure.com{id}/metrics")
        );
    }
}
