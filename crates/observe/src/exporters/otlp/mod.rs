//! OTLP over HTTP, as JSON or protobuf. Elastic and Alloy are profiles of it.

mod messages;

use nats_sink_model::config::{Int, Map, NULL, Reader, empty_object};
use nats_sink_model::record::Reason;
use nats_sink_model::{choice, text};
use nats_sink_net::Response;
use prost::Message;

use super::{answer_json, count_at, require_set};
use crate::export::{Exporter, Header, Plan, Posts, Verdict, exporter_section, http_error};
use crate::policy::Approved;
use crate::policy::text::{check_headers, keep_if, require_https, web_url};

const PROTOBUF: &str = "application/x-protobuf";

choice! { pub enum Protocol { Json = "http_json", Protobuf = "http_protobuf" } }

text! {
    pub struct Endpoint = |text| {
        web_url(text)?;
        keep_if(text.matches('/').count() > 2, text.trim(), || "must have a path, such as /v1/metrics".into())
    }
}

pub type RequestBytes = Int<1024, 10_485_760>;

exporter_section! {
    Otlp, timeout 5.0, {
        endpoint: Option<Endpoint> = NULL,
        allow_http: Option<bool> = NULL,
        protocol: Protocol = "http_json",
        max_request_bytes: RequestBytes = 1_048_576,
        headers_env: Map<String> = empty_object(),
    }
    check = |otlp: &mut Otlp, reader: &mut Reader| {
        require_https("endpoint", otlp.endpoint.as_deref(), otlp.allow_http, reader);
        require_set(otlp.enabled, &[("endpoint", otlp.endpoint.is_some())], reader);
        check_headers(&mut otlp.headers_env, reader);
    }
}

impl Exporter for Otlp {
    const TITLE: &str = "OTLP";
    const SECTION: &str = "otlp";

    fn plan(&self, approved: &Approved) -> Result<Plan, Reason> {
        let profile = Profile {
            name: Self::SECTION,
            attributes: &[],
            endpoint: self.endpoint.as_deref(),
            protocol: Some(self.protocol),
            headers_env: &self.headers_env,
            max_bytes: self.max_request_bytes,
        };
        Ok(profile.plan(approved))
    }
}

pub struct Profile<'a> {
    pub name: &'static str,
    /// More attributes of the resource.
    pub attributes: &'a [(&'a str, &'a str)],
    pub endpoint: Option<&'a str>,
    pub protocol: Option<Protocol>,
    pub headers_env: &'a Map<String>,
    pub max_bytes: RequestBytes,
}

impl Profile<'_> {
    pub fn plan(&self, approved: &Approved) -> Plan {
        let mut own = vec![
            ("service.name", "nats-sinks"),
            ("nats_sinks.namespace", &approved.namespace),
        ];
        if let Some(id) = &approved.worker_id {
            own.push(("service.instance.id", id.as_str()));
        }
        let scope = format!("nats-sinks.observability.{}", self.name);
        let request =
            messages::Request::new(approved, &[&own[..], self.attributes].concat(), scope);
        let max_bytes = self.max_bytes.usize();
        let mut posts = Posts::one(self.endpoint, request.to_json(), approved, max_bytes);
        if self.protocol == Some(Protocol::Protobuf) {
            posts.bodies = vec![request.encode_to_vec()];
            posts.headers.push(Header::Fixed("content-type", PROTOBUF));
        }
        posts.headers.extend(Header::from_env(self.headers_env));
        Posts { judge, ..posts }.into()
    }
}

fn judge(response: &Response) -> Verdict {
    if !response.status.is_success() {
        let may_pass = matches!(response.status.as_u16(), 429 | 502..=504);
        return http_error(response, may_pass, "");
    }
    let rejected = match (response.header("content-type"), &response.body) {
        (Some(kind), Ok(body)) if kind.starts_with(PROTOBUF) => messages::rejected_points(body),
        _ => answer_json(response)
            .get("partialSuccess")
            .and_then(|partial| count_at(partial, "rejectedDataPoints")),
    };
    match rejected {
        Some(points @ 1..) => {
            Verdict::Refused(format!("the collector rejected {points} data point(s)").into())
        }
        _ => Verdict::Accepted,
    }
}
