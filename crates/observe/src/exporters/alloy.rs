//! OTLP for Grafana Alloy, and the Alloy config that receives it.

use nats_sink_model::config::setting::First;
use nats_sink_model::config::{Map, NULL, Reader, empty_object};
use nats_sink_model::record::Reason;
use nats_sink_model::{choice, text};

use super::otlp::{Profile, Protocol, RequestBytes};
use super::require_set;
use crate::export::{Exporter, Plan, exporter_section};
use crate::policy::Approved;
use crate::policy::text::{Variable, check_headers, require_https, url_with_path, web_url, word};

choice! { pub enum Handoff { OtlpHttp = "otlp_http" } }
choice! { pub enum UpstreamAuth { None = "none", Basic = "basic" } }
text! { pub struct Receiver = |text| url_with_path(text, "/v1/metrics") }
text! { pub struct Label = |text| word(text, 64, First::LetterOrUnderscore, "_") }

exporter_section! {
    Alloy, timeout 5.0, {
        handoff_mode: Handoff = "otlp_http",
        endpoint: Option<Receiver> = NULL,
        allow_http: Option<bool> = NULL,
        protocol: Option<Protocol> = NULL,
        max_request_bytes: RequestBytes = 1_048_576,
        headers_env: Map<String> = empty_object(),
        receiver_label: Label = "nats_sinks",
        batch_label: Label = "nats_sinks_batch",
        exporter_label: Label = "grafana_cloud",
        auth_label: Label = "grafana_cloud_auth",
        upstream_endpoint_env: Variable = "GRAFANA_CLOUD_OTLP_ENDPOINT",
        upstream_auth_mode: UpstreamAuth = "none",
        upstream_auth_username_env: Option<Variable> = NULL,
        upstream_auth_password_env: Option<Variable> = NULL,
    }
    check = |alloy: &mut Alloy, reader: &mut Reader| {
        require_https("endpoint", alloy.endpoint.as_deref(), alloy.allow_http, reader);
        require_set(alloy.enabled, &[("endpoint", alloy.endpoint.is_some())], reader);
        check_headers(&mut alloy.headers_env, reader);
        reader.require(
            alloy.upstream_auth_mode == UpstreamAuth::None || alloy.login().is_some(),
            "upstream_auth_mode",
            "\"basic\" needs upstream_auth_username_env and upstream_auth_password_env",
        );
    }
}

impl Exporter for Alloy {
    const TITLE: &str = "Grafana Alloy";
    const SECTION: &str = "grafana_alloy";

    fn plan(&self, approved: &Approved) -> Result<Plan, Reason> {
        let keys = ["nats_sinks.observability.profile", "telemetry.collector"];
        let profile = Profile {
            name: Self::SECTION,
            attributes: &keys.map(|key| (key, Self::SECTION)),
            endpoint: self.endpoint.as_deref(),
            protocol: self.protocol,
            headers_env: &self.headers_env,
            max_bytes: self.max_request_bytes,
        };
        Ok(profile.plan(approved))
    }
}

impl Alloy {
    fn login(&self) -> Option<(&Variable, &Variable)> {
        let login = self
            .upstream_auth_username_env
            .as_ref()
            .zip(self.upstream_auth_password_env.as_ref());
        login.filter(|_| self.upstream_auth_mode == UpstreamAuth::Basic)
    }

    /// In Alloy's own language. It names variables, and holds no secret.
    pub fn config_text(&self) -> Result<String, Reason> {
        let url = web_url(self.endpoint.as_deref().unwrap_or_default())?;
        let host = url.host_str().unwrap_or_default();
        let port = url.port_or_known_default().unwrap_or_default();
        let Self {
            receiver_label,
            batch_label,
            exporter_label,
            auth_label,
            upstream_endpoint_env,
            ..
        } = self;
        let (mut login, mut use_login) = (String::new(), String::new());
        if let Some((user, password)) = self.login() {
            use_login = format!("    auth     = otelcol.auth.basic.{auth_label}.handler\n");
            login = format!(
                r#"otelcol.auth.basic "{auth_label}" {{
  client_auth {{
    username = sys.env("{user}")
    password = sys.env("{password}")
  }}
}}

"#
            );
        }
        Ok(format!(
            r#"// Receives metrics from nats-sink-observe grafana-alloy-export, and passes them on.
otelcol.receiver.otlp "{receiver_label}" {{
  http {{
    endpoint = "{host}:{port}"
  }}

  output {{
    metrics = [otelcol.processor.batch.{batch_label}.input]
  }}
}}

otelcol.processor.batch "{batch_label}" {{
  output {{
    metrics = [otelcol.exporter.otlphttp.{exporter_label}.input]
  }}
}}

{login}otelcol.exporter.otlphttp "{exporter_label}" {{
  client {{
    endpoint = sys.env("{upstream_endpoint_env}")
{use_login}  }}
}}"#
        ))
    }
}
