//! OTLP with the attributes that choose an Elastic data stream.

use nats_sink_model::config::setting::First;
use nats_sink_model::config::{Map, NULL, Reader, empty_object};
use nats_sink_model::record::Reason;
use nats_sink_model::{choice, text};

use super::otlp::{Endpoint, Profile, Protocol, RequestBytes};
use super::require_set;
use crate::export::{Exporter, Plan, exporter_section};
use crate::policy::Approved;
use crate::policy::text::{check_headers, require_https, word};

choice! { pub enum IngestionPath { Collector = "otlp_collector" } }
text! { pub struct StreamPart = |text| word(text, 128, First::LetterDigitOrUnderscore, "-._") }

exporter_section! {
    Elastic, timeout 5.0, {
        ingestion_path: IngestionPath = "otlp_collector",
        endpoint: Option<Endpoint> = NULL,
        allow_http: Option<bool> = NULL,
        protocol: Option<Protocol> = NULL,
        max_request_bytes: RequestBytes = 1_048_576,
        headers_env: Map<String> = empty_object(),
        data_stream_dataset: StreamPart = "nats_sinks.metrics",
        data_stream_namespace: StreamPart = "default",
    }
    check = |elastic: &mut Elastic, reader: &mut Reader| {
        require_https("endpoint", elastic.endpoint.as_deref(), elastic.allow_http, reader);
        require_set(elastic.enabled, &[("endpoint", elastic.endpoint.is_some())], reader);
        check_headers(&mut elastic.headers_env, reader);
    }
}

impl Exporter for Elastic {
    const TITLE: &str = "Elastic Observability";
    const SECTION: &str = "elastic";

    fn plan(&self, approved: &Approved) -> Result<Plan, Reason> {
        let profile = Profile {
            name: Self::SECTION,
            attributes: &[
                ("data_stream.dataset", &self.data_stream_dataset),
                ("data_stream.namespace", &self.data_stream_namespace),
                ("nats_sinks.observability.profile", Self::SECTION),
            ],
            endpoint: self.endpoint.as_deref(),
            protocol: self.protocol,
            headers_env: &self.headers_env,
            max_bytes: self.max_request_bytes,
        };
        Ok(profile.plan(approved))
    }
}
