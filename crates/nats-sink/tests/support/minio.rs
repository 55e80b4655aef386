use std::net::TcpListener;
use std::process::Command;
use std::time::Duration;

use nats_sink_model::config::Secret;
use nats_sink_model::record::Reason;
use nats_sink_net::aws::{Aws, AwsCredentials};
use nats_sink_net::bucket::Bucket;
use nats_sink_net::http::{HeaderMap, Request};
use nats_sink_net::s3::S3Settings;
use nats_sink_net::{Bytes, Client, ClientOptions, Response};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Process, obtain_or_skip, wait_until};

/// A test cannot safely set a variable in its own process, so the dummy login is the value of one
/// that cargo sets.
pub const LOGIN_VARIABLE: &str = "CARGO_PKG_NAME";
pub const LOGIN: &str = env!("CARGO_PKG_NAME");
const REGION: &str = "us-east-1";
/// Encrypts nothing but the objects of a test.
const KMS_KEY: &str = "test:AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=";

/// A MinIO server. It is slow to start, so let one test use several buckets.
pub struct Minio {
    pub url: String,
    _process: Process,
    _data: TempDir,
}

impl Minio {
    /// `None`, after announcing a skip, where this system has no source for MinIO.
    pub async fn start() -> Option<Self> {
        let program = obtain_or_skip(&["minio"])?;
        let data = TempDir::new().unwrap();
        let free = TcpListener::bind("127.0.0.1:0").and_then(|socket| socket.local_addr());
        let address = free.unwrap().to_string();
        let mut command = Command::new(program);
        command.args(["server", "--quiet", "--address", &address]);
        command.arg(data.path().join("objects")).env_clear();
        command.env("HOME", data.path()).envs([
            ("MINIO_ROOT_USER", LOGIN),
            ("MINIO_ROOT_PASSWORD", LOGIN),
            ("MINIO_KMS_SECRET_KEY", KMS_KEY),
            ("MINIO_UPDATE", "off"),
            ("MINIO_BROWSER", "off"),
        ]);
        Some(Self {
            url: format!("http://{address}"),
            _process: Process::spawn(&mut command),
            _data: data,
        })
    }

    /// Sends a request that has no body, without the client that is under test.
    pub async fn send(&self, method: &str, target: &str) -> Result<Response, Reason> {
        let request = Request::builder()
            .method(method)
            .uri(format!("{}/{target}", self.url));
        let request = request.body(Bytes::new()).unwrap();
        let signed = Aws::new(&credentials())?
            .sign("s3", REGION, request)
            .await?;
        Client::new(ClientOptions::default()).send(&signed).await
    }

    /// The headers of an object that exists. `target` is the bucket and the key, as in a URL.
    pub async fn head(&self, target: &str) -> HeaderMap {
        let answer = self.send("HEAD", target).await.unwrap();
        assert_eq!(answer.status, 200, "{target}");
        answer.headers
    }

    /// Creates the bucket, once the server is up, and returns a client for it.
    pub async fn bucket(&self, name: &str) -> Bucket {
        wait_until("a bucket in MinIO", async || {
            let answer = self.send("PUT", name).await;
            answer.is_ok_and(|answer| matches!(answer.status.as_u16(), 200 | 409))
        })
        .await;
        let settings = S3Settings {
            bucket: name.into(),
            endpoint_url: Some(self.url.clone()),
            region: Some(REGION.into()),
            credentials: credentials(),
            encryption: None,
            kms_key_id: None,
            timeout: Duration::from_secs(60),
            longest_silence: None,
        };
        settings.open().unwrap()
    }

    /// The settings by which a sink reaches this server.
    pub fn connection(&self) -> Value {
        json!({
            "endpoint_url": self.url,
            "allow_http_for_local_testing": true,
            "region_name": REGION,
            "credential_mode": "environment",
            "aws_access_key_id_env": LOGIN_VARIABLE,
            "aws_secret_access_key_env": LOGIN_VARIABLE,
            "request_timeout_seconds": 60,
        })
    }
}

fn credentials() -> AwsCredentials {
    AwsCredentials::Keys {
        access_key_id: Secret::new(LOGIN.into()),
        secret_access_key: Secret::new(LOGIN.into()),
        session_token: None,
    }
}
