use std::net::TcpListener;
use std::process::Command;
use std::time::Duration;

use nats_sink_model::config::Secret;
use nats_sink_net::aws::{Aws, AwsCredentials};
use nats_sink_net::http::Request;
use nats_sink_net::s3::{Bucket, BucketSettings};
use nats_sink_net::{Bytes, Client, ClientOptions};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Process, obtain_or_skip, wait_until};

/// A test cannot safely set a variable in its own process, so the dummy login is the value of one
/// that cargo sets.
const LOGIN_VARIABLE: &str = "CARGO_PKG_NAME";
const LOGIN: &str = env!("CARGO_PKG_NAME");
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

    /// Creates the bucket, once the server is up, and returns a client for it.
    pub async fn bucket(&self, name: &str) -> Bucket {
        let credentials = AwsCredentials::Keys {
            access_key_id: Secret::new(LOGIN.into()),
            secret_access_key: Secret::new(LOGIN.into()),
            session_token: None,
        };
        let aws = Aws::new(&credentials).unwrap();
        let client = Client::new(ClientOptions::default());
        wait_until("a bucket in MinIO", async || {
            let create = Request::put(format!("{}/{name}", self.url)).body(Bytes::new());
            let create = aws.sign("s3", REGION, create.unwrap()).await.unwrap();
            let answer = client.send(&create).await;
            answer.is_ok_and(|answer| matches!(answer.status.as_u16(), 200 | 409))
        })
        .await;
        let settings = BucketSettings {
            name: name.into(),
            endpoint_url: Some(self.url.clone()),
            region: Some(REGION.into()),
            credentials,
            timeout: Duration::from_secs(60),
        };
        Bucket::new(settings).unwrap()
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
