//! Makes the calls of Oracle's NoSQL SDK for nats-sink, which decides everything else.
//!
//! It speaks the plugin protocol, but takes `calls` where a plugin takes `write`: see
//! `docs/sinks/oracle-nosql.md`.

mod calls;
mod login;
mod values;

use std::io::{self, Write};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use oracle_nosql_rust_sdk::{Handle, NoSQLErrorCode};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use calls::Call;
use login::Settings;

/// The SDK never renews an instance principal's token for a put, so we log in again before it ends.
const LOGIN_LIFE: Duration = Duration::from_secs(600);

#[derive(Deserialize)]
struct Request {
    id: u64,
    op: String,
    config: Option<Settings>,
    #[serde(default)]
    calls: Vec<Call>,
}

#[derive(Default)]
struct Connector {
    settings: Option<Settings>,
    login: Option<(Handle, Instant)>,
}

impl Connector {
    async fn answer(&mut self, request: Request) -> Result<Value, String> {
        match request.op.as_str() {
            "describe" => {
                Ok(json!({"protocol": 1, "name": "oracle_nosql", "production_ready": false}))
            }
            "open" => {
                (self.settings, self.login) = (request.config, None);
                Ok(json!({}))
            }
            "calls" => Ok(json!({"results": self.make(request.calls).await?})),
            "close" => Ok(json!({})),
            other => Err(format!("the connector has no `{other}`; {SAME_RELEASE}")),
        }
    }

    async fn make(&mut self, calls: Vec<Call>) -> Result<Vec<Value>, String> {
        let settings = self.settings.as_ref().ok_or("`open` must come first")?;
        let (handle, since) = match self.login.take() {
            Some((handle, since)) if since.elapsed() < LOGIN_LIFE => (handle, since),
            _ => (settings.log_in().await?, Instant::now()),
        };
        let results = join_all(calls.into_iter().map(|call| call.make(&handle, settings))).await;
        let mut errors = results.iter().filter_map(|result| result.as_ref().err());
        if !errors.any(|error| may_be_a_stale_login(error.code)) {
            self.login = Some((handle, since));
        }
        let shown = results.into_iter().map(|result| {
            result.unwrap_or_else(|error| {
                json!({"failure": {"code": format!("{:?}", error.code), "message": error.message}})
            })
        });
        Ok(shown.collect())
    }
}

const SAME_RELEASE: &str = "install the one from the same release as nats-sink";

fn may_be_a_stale_login(code: NoSQLErrorCode) -> bool {
    use NoSQLErrorCode::*;
    // The last is the SDK's code for any HTTP status, such as 401.
    matches!(
        code,
        InvalidAuthorization | RetryAuthentication | SecurityInfoUnavailable | IllegalArgument
    )
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> io::Result<()> {
    let mut connector = Connector::default();
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    while let Some(line) = lines.next_line().await? {
        // The parser's error could quote a payload.
        let request: Request = serde_json::from_str(&line).map_err(|_| {
            io::Error::other(format!(
                "the connector cannot read a request; {SAME_RELEASE}"
            ))
        })?;
        let id = request.id;
        let mut reply = connector.answer(request).await.unwrap_or_else(
            |message| json!({"error": {"kind": "misconfigured", "message": message}}),
        );
        reply["id"] = id.into();
        io::stdout().write_all(format!("{reply}\n").as_bytes())?;
    }
    Ok(())
}
