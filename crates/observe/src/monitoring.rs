//! Figures from the NATS server's own monitoring port: only the fields that the policy names.

use std::collections::HashSet;
use std::path::Path;

use indexmap::IndexSet;
use nats_sink_model::config::{EMPTY_LIST, Int, NULL, PositiveFloat, Reader, expand_home};
use nats_sink_model::json::Json;
use nats_sink_model::metrics::{MAX_SNAPSHOT_BYTES, Namespace};
use nats_sink_model::record::{Reason, Timestamp};
use nats_sink_model::{choice, json_object, section, text};
use nats_sink_net::http::Request;
use nats_sink_net::tls::Trust;
use nats_sink_net::{Bytes, Client, ClientOptions};

use crate::files;
use crate::policy::text::{BaseUrl, FilePath, keep_if, require_https};
use crate::prometheus::Exposition;

const SCHEMA: &str = "nats_sinks.observability.nats_monitoring.snapshot.v1";

choice! {
    pub enum Page {
        Accounts = "/accountz", AccountStats = "/accstatz", Connections = "/connz", Health = "/healthz",
        JetStream = "/jsz", Routes = "/routez", Subscriptions = "/subsz", Variables = "/varz",
    }
    normalise = |text: &str| text.trim().to_owned()
}

text! {
    pub struct FieldPath = |text| {
        let text = text.trim();
        let is_key = |key: &str| !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
        keep_if(text.chars().count() <= 256 && text.split('.').all(is_key), text, || {
            "must be keys of letters, digits, `_` and `-`, joined by dots: 256 characters at most".into()
        })
    }
}

section! {
    pub struct Monitoring {
        enabled: bool = false,
        base_url: Option<BaseUrl> = NULL,
        allow_http: Option<bool> = NULL,
        allowed_endpoints: Vec<Page> = EMPTY_LIST,
        allowed_fields: Vec<FieldPath> = EMPTY_LIST,
        timeout_seconds: PositiveFloat<30> = 2.0,
        max_response_bytes: Int<1024, 5_242_880> = 262_144,
        verify_tls: bool = true,
        ca_file: Option<FilePath> = NULL,
        prometheus_enabled: bool = false,
        include_help: bool = true,
        include_type: bool = true,
    }
    check = |monitoring: &mut Monitoring, reader: &mut Reader| {
        require_https("base_url", monitoring.base_url.as_deref(), monitoring.allow_http, reader);
        drop_repeats(&mut monitoring.allowed_endpoints);
        drop_repeats(&mut monitoring.allowed_fields);
    }
}

fn drop_repeats<T: std::hash::Hash + Eq>(items: &mut Vec<T>) {
    *items = Vec::from_iter(IndexSet::<T>::from_iter(items.drain(..)));
}

pub fn read_snapshot(path: &Path) -> Result<Json, Reason> {
    let fault = |problem: &dyn std::fmt::Display| {
        Reason::new(format_args!("{}: {problem}", path.display()))
    };
    let text = files::read(path, MAX_SNAPSHOT_BYTES).map_err(|error| fault(&error))?;
    if text.len() > MAX_SNAPSHOT_BYTES {
        return Err(fault(&"larger than 1 MiB, the limit of a snapshot"));
    }
    let snapshot =
        Json::parse(&text).map_err(|error| fault(&format_args!("not valid JSON: {error}")))?;
    let has_schema = snapshot.get("schema").and_then(Json::as_str) == Some(SCHEMA);
    if has_schema && snapshot.get("endpoints").and_then(Json::as_array).is_some() {
        Ok(snapshot)
    } else {
        Err(fault(&"this is not a file that nats-monitoring-poll wrote"))
    }
}

impl Monitoring {
    pub async fn poll(&self) -> Result<Json, Reason> {
        let base = self
            .base_url
            .as_ref()
            .ok_or("nats_server_monitoring.base_url is not set")?;
        if self.allowed_endpoints.is_empty() {
            return Err("nats_server_monitoring.allowed_endpoints is empty".into());
        }
        let client = Client::new(ClientOptions {
            timeout: self.timeout_seconds.seconds(),
            max_response_bytes: self.max_response_bytes.usize(),
            trust: self.trust()?,
            ..ClientOptions::default()
        });
        let mut endpoints = Vec::new();
        for page in &self.allowed_endpoints {
            let read = self.read(&client, base, *page).await;
            endpoints.push(read.map_err(|problem| format!("{page}: {problem}"))?);
        }
        Ok(json_object! {
            "schema": SCHEMA,
            "endpoints": Json::Array(endpoints),
            "generated_at_epoch_seconds": Timestamp::now().epoch_micros() as f64 / 1e6,
        })
    }

    fn trust(&self) -> Result<Trust, Reason> {
        let field = "nats_server_monitoring.ca_file";
        match &self.ca_file {
            _ if !self.verify_tls => Ok(Trust::Anyone),
            Some(path) => Trust::file(&expand_home(path, field)?, field),
            None => Ok(Trust::System),
        }
    }

    async fn read(&self, client: &Client, base: &str, page: Page) -> Result<Json, Reason> {
        let request = Request::get(format!("{base}{page}")).header("accept", "application/json");
        let response = client
            .send(&request.body(Bytes::new()).map_err(Reason::new)?)
            .await?;
        let status = response.status.as_u16();
        if !response.status.is_success() {
            return Err(format!("the server returned HTTP status {status}").into());
        }
        let document = Json::parse(&response.body?)
            .ok()
            .filter(|document| document.as_object().is_some());
        let document =
            document.ok_or("the answer is not a JSON object; is base_url the monitoring port?")?;
        let field = |path: &FieldPath| {
            let found = path.split('.').try_fold(&document, Json::get);
            // A list or an object could hold anything, such as subjects.
            let plain = found.filter(|value| !matches!(value, Json::Array(_) | Json::Object(_)));
            (path.to_string(), plain.cloned().unwrap_or_default())
        };
        Ok(json_object! {
            "endpoint": page.as_str(),
            "status_code": u64::from(status),
            "fields": Json::object(self.allowed_fields.iter().map(field)),
        })
    }

    /// The policy is applied again, since it may have narrowed since the poll.
    pub fn prometheus_text(
        &self,
        namespace: &Namespace,
        snapshot: &Json,
    ) -> Result<String, Reason> {
        let mut text = Exposition::new(namespace);
        (text.has_help, text.has_types) = (self.include_help, self.include_type);
        let mut names = HashSet::new();
        for polled in snapshot
            .get("endpoints")
            .and_then(Json::as_array)
            .unwrap_or_default()
        {
            let is_polled =
                |page: &&Page| polled.get("endpoint").and_then(Json::as_str) == Some(page.as_str());
            let Some(page) = self.allowed_endpoints.iter().find(is_polled) else {
                continue;
            };
            for path in &self.allowed_fields {
                let value = match polled.get("fields").and_then(|fields| fields.get(path)) {
                    Some(Json::Bool(flag)) => f64::from(*flag),
                    Some(Json::Number(number)) if number.as_f64().is_finite() => number.as_f64(),
                    _ => continue,
                };
                let name = format!("nats_monitoring{page}_{path}").to_lowercase();
                let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
                if !names.insert(name.clone()) {
                    return Err(
                        format!("two fields would both be named {name}; allow only one").into(),
                    );
                }
                text.add_gauge(
                    &name,
                    &format!("The field {path} of the NATS server's {page}."),
                    value,
                );
            }
        }
        Ok(if names.is_empty() {
            "# nats-sinks NATS server monitoring export produced no numeric values\n".into()
        } else {
            text.to_string()
        })
    }
}
