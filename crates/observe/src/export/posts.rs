//! Sends bodies by HTTP POST.

use std::time::Duration;

use nats_sink_model::config::Map;
use nats_sink_model::json::{Json, Style, WriteJson};
use nats_sink_model::record::{Reason, Timestamp};
use nats_sink_net::aws::{Aws, AwsCredentials};
use nats_sink_net::http::{HeaderMap, HeaderName, HeaderValue, Request};
use nats_sink_net::oci::{Oci, OciCredentials};
use nats_sink_net::{Bytes, Client, ClientOptions, Response, secret_header};

use super::{Common, Plan, Sent, Verdict, by_status, send_each};
use crate::policy::Approved;
use crate::policy::text::secret;

pub struct Posts {
    pub url: String,
    pub bodies: Vec<Vec<u8>>,
    /// What a dry run prints.
    pub shown: Json,
    pub metrics: usize,
    pub max_bytes: usize,
    /// A later one replaces an earlier one of the same name.
    pub headers: Vec<Header>,
    pub signing: Signing,
    pub window: Option<Window>,
    pub judge: fn(&Response) -> Verdict,
    pub summary: Summary,
}

pub enum Header {
    Fixed(&'static str, &'static str),
    /// `prefix`, and then the value of the variable that the policy's `field` names.
    Secret {
        name: String,
        prefix: &'static str,
        variable: String,
        field: &'static str,
    },
}

impl Header {
    pub fn token(prefix: &'static str, variable: Option<&str>) -> Self {
        let (name, variable) = ("authorization".into(), variable.unwrap_or_default().into());
        Self::Secret {
            name,
            prefix,
            variable,
            field: "token_env",
        }
    }

    pub fn from_env(headers: &Map<String>) -> impl Iterator<Item = Self> {
        headers.iter().map(|(name, variable)| Self::Secret {
            name: name.clone(),
            prefix: "",
            variable: variable.clone(),
            field: "headers_env",
        })
    }

    fn resolve(&self) -> Result<(HeaderName, HeaderValue), Reason> {
        match self {
            Self::Fixed(name, value) => Ok((
                HeaderName::from_static(name),
                HeaderValue::from_static(value),
            )),
            Self::Secret {
                name,
                prefix,
                variable,
                field,
            } => {
                let text = format!("{prefix}{}", secret(variable, field)?.expose().trim());
                let value = secret_header(&text, &format!("the variable that {field} names"))?;
                Ok((name.parse().map_err(Reason::new)?, value))
            }
        }
    }
}

pub enum Signing {
    None,
    /// `service_id` names the variable by which AWS's tools replace the URL.
    Aws {
        service: &'static str,
        service_id: &'static str,
        region: String,
    },
    Oci(OciCredentials),
}

/// How far from now a service accepts a point's time.
pub struct Window {
    pub taken_at: Timestamp,
    pub minutes_past: u32,
    pub minutes_ahead: u32,
}

impl Window {
    fn problem(&self) -> Option<Reason> {
        let (now, past, ahead) = (Timestamp::now(), self.minutes_past, self.minutes_ahead);
        let fits = now.seconds_since(self.taken_at) <= f64::from(past * 60)
            && self.taken_at.seconds_since(now) <= f64::from(ahead * 60);
        (!fits).then(|| Reason::new(format_args!(
            "the service takes only times from {past} minutes ago to {ahead} ahead, and the snapshot's is outside them; is the worker running?"
        )))
    }
}

/// Which figures nats-sinks prints for this exporter.
#[derive(Clone, Copy)]
pub enum Summary {
    Status,
    Counts,
    CountsAndStatus,
}

impl From<Posts> for Plan {
    fn from(posts: Posts) -> Self {
        Self::Posts(Box::new(posts))
    }
}

impl Posts {
    /// One request for each document. A dry run prints them as a list.
    pub fn each(url: String, documents: Vec<Json>, metrics: usize, max_bytes: usize) -> Self {
        let body = |document: &Json| document.to_json(Style::CANONICAL_ASCII).into_bytes();
        Self {
            url,
            bodies: documents.iter().map(body).collect(),
            shown: Json::Array(documents),
            metrics,
            max_bytes,
            headers: Vec::new(),
            signing: Signing::None,
            window: None,
            judge: by_status,
            summary: Summary::Status,
        }
    }

    /// One request for all the approved rows.
    pub fn one(url: Option<&str>, document: Json, approved: &Approved, max_bytes: usize) -> Self {
        let (url, metrics) = (url.unwrap_or_default().into(), approved.rows().len());
        Self {
            shown: document.clone(),
            ..Self::each(url, vec![document], metrics, max_bytes)
        }
    }

    pub(super) fn figures(&self, status: Option<u16>) -> String {
        let status = status.map_or("status=none".into(), |status| format!("status={status}"));
        let requests = if self.metrics == 0 {
            0
        } else {
            self.bodies.len()
        };
        let counts = format!("requests={requests} metrics={}", self.metrics);
        match self.summary {
            Summary::Status => status,
            Summary::Counts => counts,
            Summary::CountsAndStatus => format!("{counts} {status}"),
        }
    }

    pub(super) async fn send(&self, common: Common) -> Result<Sent, Reason> {
        let sender = Sender::new(self, common.timeout)?;
        if let Some(problem) = self.window.as_ref().and_then(Window::problem) {
            return Ok(Sent {
                failure: Some(problem),
                ..Sent::default()
            });
        }
        let mut status = None;
        let send = async |body: &Vec<u8>| {
            let answer = sender.post(body).await;
            status = answer.as_ref().ok().map(|it| it.status.as_u16());
            match answer {
                Ok(response) => (self.judge)(&response),
                Err(reason) => Verdict::Retry(reason, Duration::ZERO),
            }
        };
        let sent = send_each(&self.bodies, common, send).await;
        Ok(Sent { status, ..sent })
    }
}

struct Sender<'a> {
    client: Client,
    url: url::Url,
    headers: HeaderMap,
    signer: Signer<'a>,
}

enum Signer<'a> {
    None,
    Aws(Box<Aws>, &'a str, &'a str),
    Oci(Box<Oci>),
}

impl<'a> Sender<'a> {
    fn new(posts: &'a Posts, timeout: Duration) -> Result<Self, Reason> {
        let mut headers = HeaderMap::new();
        headers.insert("content-type", HeaderValue::from_static("application/json"));
        for header in &posts.headers {
            let (name, value) = header.resolve()?;
            headers.insert(name, value);
        }
        let mut options = ClientOptions {
            timeout,
            max_response_bytes: 1 << 20,
            ..ClientOptions::default()
        };
        let mut url = posts.url.clone();
        let signer = match &posts.signing {
            Signing::None => Signer::None,
            Signing::Aws {
                service,
                service_id,
                region,
            } => {
                let aws = Aws::new(&AwsCredentials::DefaultChain)?;
                url = aws.endpoint_url(service_id)?.unwrap_or(url);
                options.trust = aws.trust();
                Signer::Aws(Box::new(aws), service, region)
            }
            Signing::Oci(credentials) => Signer::Oci(Box::new(Oci::new(credentials.clone())?)),
        };
        let url = url
            .parse()
            .map_err(|error| format!("the endpoint is not a URL: {error}"))?;
        Ok(Self {
            client: Client::new(options),
            url,
            headers,
            signer,
        })
    }

    async fn post(&self, body: &[u8]) -> Result<Response, Reason> {
        let request = Request::post(self.url.as_str()).body(Bytes::copy_from_slice(body));
        let mut request = request.map_err(Reason::new)?;
        *request.headers_mut() = self.headers.clone();
        let request = match &self.signer {
            Signer::None => request,
            Signer::Aws(aws, service, region) => aws.sign(service, region, request).await?,
            Signer::Oci(oci) => oci.sign(request).await?,
        };
        self.client.send(&request).await
    }
}
