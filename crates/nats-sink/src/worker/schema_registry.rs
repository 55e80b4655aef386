//! Gives the `decode` stage, which knows no network, its way to a schema registry.

use std::thread;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nats_sink_model::config::expand_home;
use nats_sink_model::record::Reason;
use nats_sink_net::endpoint::json_request;
use nats_sink_net::http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use nats_sink_net::http::{HeaderValue, Method, Request};
use nats_sink_net::tls::Trust;
use nats_sink_net::{Bytes, Client, ClientOptions, secret_header};
use nats_sink_transform::decode::{Answer, Registry, RegistrySettings};
use url::Url;
use zeroize::Zeroizing;

use crate::config::SchemaRegistryConfig;

const LARGEST_ANSWER_BYTES: usize = 1 << 20;
const MEDIA_TYPES: &str = "application/vnd.schemaregistry.v1+json, application/json";

struct HttpRegistry {
    url: Url,
    authorization: Option<HeaderValue>,
    options: ClientOptions,
}

impl RegistrySettings for SchemaRegistryConfig {
    fn open(&self) -> Result<Box<dyn Registry>, Reason> {
        const CA_FIELD: &str = "schema_registry.tls_ca_file";
        let trust = match &self.tls_ca_file {
            Some(path) => Trust::file(&expand_home(path, CA_FIELD)?, CA_FIELD)?,
            None => Trust::System,
        };
        Ok(Box::new(HttpRegistry {
            url: self.url.url("schema_registry.url")?.clone(),
            authorization: authorization(self)?,
            options: ClientOptions {
                timeout: self.request_timeout_seconds.seconds(),
                max_response_bytes: LARGEST_ANSWER_BYTES,
                trust,
                ..ClientOptions::default()
            },
        }))
    }
}

fn authorization(config: &SchemaRegistryConfig) -> Result<Option<HeaderValue>, Reason> {
    let text = match (&config.username, &config.password_env, &config.token_env) {
        (Some(user), Some(variable), _) => {
            let password = variable.secret("schema_registry.password_env")?;
            let password = password.expose().trim_end_matches(['\r', '\n']);
            let login = Zeroizing::new(format!("{user}:{password}"));
            format!("Basic {}", BASE64_STANDARD.encode(login.as_bytes()))
        }
        (_, _, Some(variable)) => {
            let token = variable.secret("schema_registry.token_env")?;
            format!("Bearer {}", token.expose().trim())
        }
        _ => return Ok(None),
    };
    secret_header(&Zeroizing::new(text), "the login of schema_registry").map(Some)
}

impl Registry for HttpRegistry {
    /// Each schema is fetched once, so a request can afford a thread and a runtime of its own. That
    /// makes it safe to call from any thread.
    fn get(&self, segments: &[&str]) -> Result<Answer, Reason> {
        let request = self.request(segments)?;
        let send = || {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            let runtime = runtime.enable_all().build().map_err(Reason::new)?;
            let client = Client::new(self.options.clone());
            let response = runtime.block_on(client.send(&request));
            // A look-up of a name that has timed out may still be running.
            runtime.shutdown_background();
            let response = response?;
            Ok(Answer {
                status: response.status.as_u16(),
                body: response.body?,
            })
        };
        thread::scope(|scope| {
            let sending = thread::Builder::new().spawn_scoped(scope, send);
            let sent = sending.map_err(Reason::new)?.join();
            sent.unwrap_or_else(|_| Err("the request panicked".into()))
        })
    }
}

impl HttpRegistry {
    fn request(&self, segments: &[&str]) -> Result<Request<Bytes>, Reason> {
        let mut url = self.url.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        let mut request = json_request(Method::GET, &url, "nats-sink")?;
        let headers = request.headers_mut();
        headers.remove(CONTENT_TYPE);
        headers.insert(ACCEPT, HeaderValue::from_static(MEDIA_TYPES));
        if let Some(login) = &self.authorization {
            headers.insert(AUTHORIZATION, login.clone());
        }
        Ok(request.map(|()| Bytes::new()))
    }
}
