//! Turns a record into its request.

use nats_sink_model::json::Style;
use nats_sink_model::record::{ErrorType, Reason, Record, Rejection, Sha256};
use nats_sink_net::endpoint::{header_text, json_request};
use nats_sink_net::http::{HeaderName, Method, Request, Uri};
use nats_sink_net::{Bytes, secret_header};
use nats_sink_storage::document::{Extra, Layout, Metadata};
use nats_sink_storage::keyed::BodyFormat;

use super::HttpConfig;

pub(super) type Encoded = Result<Request<Bytes>, Rejection>;

pub(super) struct Encoder {
    config: HttpConfig,
    layout: Layout,
    template: Request<()>,
    key_header: HeaderName,
}

impl Encoder {
    pub fn new(config: &HttpConfig) -> Result<Self, Reason> {
        Ok(Self {
            layout: Layout {
                label_separator: ",",
                metadata: if config.include_metadata {
                    Metadata::Whole
                } else {
                    Metadata::Omitted
                },
                mission_metadata: config.include_mission_metadata,
                security_labels: config.include_security_labels,
                custody: config.include_custody,
                delivery: false,
                ..Layout::whole("nats_sinks.http.message.v1")
            },
            template: template(config)?,
            key_header: header_name(&config.idempotency.header)?,
            config: config.clone(),
        })
    }

    pub fn uri(&self) -> &Uri {
        self.template.uri()
    }

    pub fn key(&self, record: &Record) -> Result<Option<String>, Rejection> {
        let settings = &self.config.idempotency;
        if !settings.enabled {
            return Ok(None);
        }
        match settings.strategy.sent_key(record, "idempotency.strategy") {
            Err(rejection) if settings.required => Err(rejection),
            key => Ok(key.ok()),
        }
    }

    pub fn request(&self, record: &Record) -> Encoded {
        let key = &self.key(record)?;
        let payload = self.config.payload_mode.apply(record.payload())?;
        let body = match self.config.body_format {
            BodyFormat::Payload => payload.to_bytes(),
            BodyFormat::Envelope => {
                let extras: [Extra<'_>; 1] = [("idempotency_key", key)];
                Bytes::from(
                    self.layout
                        .encode(record, payload, &extras, Style::CANONICAL),
                )
            }
        };
        let (size, limit) = (body.len(), self.config.max_request_bytes);
        if size > limit.usize() {
            let reason = format!("the body has {size} bytes, and max_request_bytes is {limit}");
            return Err(Rejection::new(ErrorType::PermanentSink, reason));
        }
        let mut request = self.template.clone().map(|()| body);
        if let Some(key) = key {
            let digest = |_| header_text(&format!("sha256:{}", Sha256::of(key.as_bytes())), "");
            let value = header_text(key, "").or_else(digest);
            let value = value.map_err(|why| Rejection::new(ErrorType::PermanentSink, why))?;
            request.headers_mut().insert(&self.key_header, value);
        }
        Ok(request)
    }
}

fn template(config: &HttpConfig) -> Result<Request<()>, Reason> {
    let method = Method::from_bytes(config.method.as_str().as_bytes()).map_err(Reason::new)?;
    let mut request = json_request(method, config.url.url("url")?, &config.user_agent)?;
    let headers = request.headers_mut();
    for (name, text) in config.headers.iter() {
        let value = header_text(text, &format!("headers.{name}"))?;
        headers.insert(header_name(name)?, value);
    }
    for (name, variable) in config.headers_env.iter() {
        let field = format!("headers_env.{name}");
        let source = format!("the variable in {field}");
        let value = secret_header(variable.secret(&field)?.expose(), &source)?;
        headers.insert(header_name(name)?, value);
    }
    Ok(request)
}

fn header_name(name: &str) -> Result<HeaderName, Reason> {
    name.parse().map_err(Reason::new)
}
