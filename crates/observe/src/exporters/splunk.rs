//! One multi-metric event for Splunk's HTTP Event Collector.

use nats_sink_model::config::setting::First;
use nats_sink_model::config::{Int, Map, NULL, Reader, empty_object};
use nats_sink_model::json::Json;
use nats_sink_model::record::Reason;
use nats_sink_model::text;
use nats_sink_net::Response;

use super::{answer_json, count_at, label_suffix, require_set};
use crate::export::{
    Exporter, Header, Plan, Posts, Verdict, exporter_section, http_error, is_passing,
};
use crate::policy::Approved;
use crate::policy::text::{Variable, check_headers, require_https, url_with_path, word};

text! { pub struct Collector = |text| url_with_path(text, "/services/collector/event") }
text! { pub struct Field = |text| word(text, 128, First::LetterDigitOrUnderscore, "-.:_") }
text! { pub struct Index = |text| word(text, 128, First::LetterDigitOrUnderscore, "-_") }

exporter_section! {
    Splunk, timeout 5.0, {
        endpoint: Option<Collector> = NULL,
        allow_http: Option<bool> = NULL,
        token_env: Option<Variable> = NULL,
        max_request_bytes: Int<1024, 10_485_760> = 1_048_576,
        verify_tls: bool = true,
        headers_env: Map<String> = empty_object(),
        source: Field = "nats-sinks",
        sourcetype: Field = "nats_sinks:metrics",
        host: Field = "nats-sinks",
        index: Option<Index> = NULL,
    }
    check = |splunk: &mut Splunk, reader: &mut Reader| {
        require_https("endpoint", splunk.endpoint.as_deref(), splunk.allow_http, reader);
        let set = [("endpoint", splunk.endpoint.is_some()), ("token_env", splunk.token_env.is_some())];
        require_set(splunk.enabled, &set, reader);
        reader.require(splunk.verify_tls, "verify_tls", "must be true; name a private CA in SSL_CERT_FILE");
        check_headers(&mut splunk.headers_env, reader);
        let is_ours = |name: &String| matches!(&*name.to_lowercase(), "authorization" | "content-type");
        reader.require(!splunk.headers_env.keys().any(is_ours), "headers_env", "must not set Authorization or Content-Type");
    }
}

impl Exporter for Splunk {
    const TITLE: &str = "Splunk HEC";
    const SECTION: &str = "splunk_hec";

    fn plan(&self, approved: &Approved) -> Result<Plan, Reason> {
        let values = approved.rows().iter().map(|row| {
            let name = approved.full_name(row) + &label_suffix(row);
            (format!("metric_name:{name}"), row.value.into())
        });
        let mut fields = Json::object(values)
            .with("nats_sinks_namespace", approved.namespace.as_str())
            .with("nats_sinks_observability_profile", Self::SECTION);
        if let Some(id) = &approved.worker_id {
            fields = fields.with(super::WORKER_ID, id.as_str());
        }
        let mut event = Json::object([("event", "metric".into()), ("fields", fields)])
            .with("time", approved.taken_at.epoch_micros() as f64 / 1e6)
            .with("host", self.host.as_str())
            .with("source", self.source.as_str())
            .with("sourcetype", self.sourcetype.as_str());
        if let Some(index) = &self.index {
            event = event.with("index", index.as_str());
        }
        let max_bytes = self.max_request_bytes.usize();
        let token = Header::token("Splunk ", self.token_env.as_deref());
        Ok(Plan::from(Posts {
            headers: Header::from_env(&self.headers_env).chain([token]).collect(),
            judge,
            ..Posts::one(self.endpoint.as_deref(), event, approved, max_bytes)
        }))
    }
}

fn judge(response: &Response) -> Verdict {
    let detail = match count_at(&answer_json(response), "code") {
        None | Some(0) if response.status.is_success() => return Verdict::Accepted,
        None => String::new(),
        Some(7) => " and code 7: the token may not write to that index".into(),
        Some(10) => {
            " and code 10: the token needs an X-Splunk-Request-Channel in headers_env".into()
        }
        Some(code) => format!(" and code {code}"),
    };
    http_error(response, is_passing(response), &detail)
}
