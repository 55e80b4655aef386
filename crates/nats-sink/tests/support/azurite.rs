use std::process::Command;

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use nats_sink_model::config::Secret;
use nats_sink_net::azure::{AzureLogin, AzureSettings};
use nats_sink_net::bucket::Bucket;
use nats_sink_net::http::Request;
use nats_sink_net::{Bytes, Client, ClientOptions};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Process, obtain_or_skip};

const VERSION: &str = "2020-12-06";
const EXPIRY: &str = "2999-01-01T00:00:00Z";

/// Microsoft's emulator of Azure Blob Storage. It is slow to start, so let one test do much.
pub struct Azurite {
    /// Without the account.
    pub url: String,
    _process: Process,
    data: TempDir,
}

impl Azurite {
    pub const ACCOUNT: &str = "shop";
    pub const KEY: &str = "ZHVtbXkga2V5IG9mIGEgdGVzdA==";

    /// `None`, after announcing a skip, where this system has no Node.js.
    pub async fn start() -> Option<Self> {
        let mut command = Command::new(obtain_or_skip(&["azurite"])?);
        let data = TempDir::new().unwrap();
        let options =
            "--blobHost 127.0.0.1 --blobPort 0 --disableTelemetry --inMemoryPersistence --silent";
        command
            .args(options.split(' '))
            .current_dir(&data)
            .env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap());
        command.env(
            "AZURITE_ACCOUNTS",
            format!("{}:{}", Self::ACCOUNT, Self::KEY),
        );
        let mut process = Process::spawn(&mut command);
        let ready = process.wait_for_log("successfully listens on").await;
        Some(Self {
            url: ready.rsplit(' ').next().unwrap().to_owned(),
            _process: process,
            data,
        })
    }

    /// A token for a container, with permissions such as `rwdl`.
    pub fn sas(container: &str, permissions: &str) -> String {
        let resource = format!("/blob/{}/{container}", Self::ACCOUNT);
        let signed =
            format!("{permissions}\n\n{EXPIRY}\n{resource}\n\n\n\n{VERSION}\nc\n\n\n\n\n\n\n");
        Self::token(&format!("sr=c&sp={permissions}"), &signed)
    }

    fn token(scope: &str, signed: &str) -> String {
        let key = hmac::Key::new(
            hmac::HMAC_SHA256,
            &BASE64_STANDARD.decode(Self::KEY).unwrap(),
        );
        let signature = BASE64_STANDARD.encode(hmac::sign(&key, signed.as_bytes()));
        let signature: String =
            url::form_urlencoded::byte_serialize(signature.as_bytes()).collect();
        format!("sv={VERSION}&{scope}&se={EXPIRY}&sig={signature}")
    }

    pub fn connection_string(&self) -> String {
        let (account, key, url) = (Self::ACCOUNT, Self::KEY, &self.url);
        format!(
            "DefaultEndpointsProtocol=http;AccountName={account};AccountKey={key};BlobEndpoint={url}/{account};"
        )
    }

    /// Creates the container, and returns a client for it.
    pub async fn container(&self, name: &str) -> Bucket {
        let account = Self::ACCOUNT;
        let signed = format!("{account}\nwc\nb\nc\n\n{EXPIRY}\n\n\n{VERSION}\n\n");
        let sas = Self::token("ss=b&srt=c&sp=wc", &signed);
        let url = format!("{}/{account}/{name}?restype=container&{sas}", self.url);
        let request = Request::put(url).body(Bytes::new()).unwrap();
        let answer = Client::new(ClientOptions::default()).send(&request).await;
        assert_eq!(answer.unwrap().status, 201);
        let settings = AzureSettings {
            container: name.into(),
            allows_http_to_loopback: true,
            login: Some(AzureLogin::ConnectionString(Secret::new(
                self.connection_string(),
            ))),
            ..AzureSettings::default()
        };
        settings.open().unwrap()
    }

    /// The settings by which an archive reaches this server, with `secret` in a file for `login`.
    pub fn connection(&self, login: &str, secret: &str) -> Value {
        let file = tempfile::NamedTempFile::new_in(&self.data).unwrap();
        let path = file.keep().unwrap().1;
        std::fs::write(&path, format!("{secret}\n")).unwrap();
        json!({
            "endpoint_url": self.url,
            "allow_http_for_local_testing": true,
            "azure": {"account_name": Self::ACCOUNT, login: format!("${{file:{}}}", path.display())},
        })
    }
}
