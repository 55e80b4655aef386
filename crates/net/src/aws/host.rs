//! What reqsign asks of its host: digests, files, HTTP and commands.

use std::process::Stdio;
use std::time::Duration;

use aws_lc_rs::{digest, hmac};
use bytes::Bytes;
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{
    CommandExecute, CommandOutput, Context, Error, FileRead, HttpSend, Result, StaticEnv,
};

use crate::tls::Trust;
use crate::{Client, ClientOptions};

/// The variables for AWS. An empty one counts as absent, as it does for AWS's own tools.
pub(super) fn environment() -> StaticEnv {
    let pairs = std::env::vars_os().filter_map(|(name, value)| {
        let (name, value) = (name.into_string().ok()?, value.to_str()?.trim().to_owned());
        (name.starts_with("AWS_") && !value.is_empty()).then_some((name, value))
    });
    StaticEnv {
        home_dir: std::env::home_dir(),
        envs: pairs.collect(),
    }
}

pub(super) fn local_context(variables: StaticEnv) -> Context {
    let context = Context::new().with_env(variables);
    context.with_crypto(Machine).with_file_read(Machine)
}

pub(super) fn with_network(local: Context, trust: &Trust) -> Context {
    let client = Client::new(ClientOptions {
        timeout: Duration::from_secs(5),
        trust: trust.clone(),
        ..ClientOptions::default()
    });
    local.with_http_send(client).with_command_execute(Machine)
}

#[derive(Debug)]
struct Machine;

fn array<const N: usize>(bytes: impl AsRef<[u8]>) -> Result<[u8; N]> {
    let array = bytes.as_ref().try_into();
    array.map_err(|_| Error::unexpected("a digest has the wrong length"))
}

impl CryptoProvider for Machine {
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20]> {
        array(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, input))
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32]> {
        array(digest::digest(&digest::SHA256, input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20]> {
        let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key);
        array(hmac::sign(&key, input))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32]> {
        array(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input))
    }
}

impl FileRead for Machine {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        std::fs::read(path).map_err(|e| Error::unexpected(format!("cannot read {path}: {e}")))
    }
}

/// For a profile's `credential_process`.
impl CommandExecute for Machine {
    async fn command_execute<'a>(
        &'a self,
        program: &'a str,
        arguments: &'a [&'a str],
    ) -> Result<CommandOutput> {
        let mut command = tokio::process::Command::new(program);
        command.args(arguments).stdin(Stdio::null());
        let output = command
            .kill_on_drop(true)
            .output()
            .await
            .map_err(|error| Error::unexpected(format!("cannot run {program}: {error}")))?;
        Ok(CommandOutput {
            status: output.status.code().unwrap_or(-1),
            stdout: output.stdout,
            stderr: output.stderr,
        })
    }
}

impl HttpSend for Client {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        let failed = |reason| Error::unexpected(format!("{reason}"));
        let answer = self.send(&request).await.map_err(failed)?;
        let mut response = http::Response::new(answer.body.map_err(failed)?);
        *response.status_mut() = answer.status;
        *response.headers_mut() = answer.headers;
        Ok(response)
    }
}
