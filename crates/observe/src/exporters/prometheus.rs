//! Prometheus text, for node_exporter's textfile collector or a scrape.

use nats_sink_model::config::{Int, NULL, PositiveFloat, empty_object};
use nats_sink_model::{section, text};

use crate::policy::Approved;
use crate::policy::text::{FilePath, HostName, keep_if, line};
use crate::prometheus::Exposition;

text! {
    pub struct PagePath = |text| {
        let path = line(text, 128, " #?")?;
        keep_if(path.starts_with('/'), &path, || "must start with /".into())
    }
}

section! {
    pub struct Prometheus {
        enabled: bool = false,
        output_file: Option<FilePath> = NULL,
        include_help: bool = true,
        include_type: bool = true,
        stale_after_seconds: Option<PositiveFloat<86_400>> = NULL,
        http_endpoint: HttpEndpoint = empty_object(),
    }
}

section! {
    pub struct HttpEndpoint {
        enabled: bool = false,
        host: HostName = "127.0.0.1",
        port: Int<1, 65_535> = 9108,
        path: PagePath = "/metrics",
        request_timeout_seconds: PositiveFloat<60> = 5.0,
        response_max_bytes: Int<1024, 10_485_760> = 1_048_576,
    }
}

impl Prometheus {
    pub fn text(&self, approved: &Approved) -> String {
        if approved.rows().is_empty() {
            return "# nats-sinks Prometheus export produced no allowed metrics\n".into();
        }
        let mut text = Exposition::new(&approved.namespace);
        (text.has_help, text.has_types) = (self.include_help, self.include_type);
        approved.rows().iter().for_each(|row| text.add_row(row));
        text.to_string()
    }
}
