//! Finds the connector, and sends it the calls of many records at once.

use std::collections::VecDeque;
use std::env;
use std::path::PathBuf;
use std::time::Duration;

use nats_sink_model::config::Secret;
use nats_sink_model::json::Json;
use nats_sink_model::json_object;
use nats_sink_model::record::Reason;
use nats_sink_model::sink::WriteError;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::calls::{Answer, Call};
use super::{OracleNosqlConfig, SPEC};
use crate::plugin::{Connector, ConnectorSink, find_on_path};

const EXECUTABLE: &str = "nats-sink-connector-oracle-nosql";
/// The connector reads the passphrase from a variable, wherever the config has it from.
const PASSPHRASE_VARIABLE: &str = "NATS_SINK_OCI_PASSPHRASE";
/// Rows that are read in one round. Escaping can double them, and a reply holds 32 MiB.
const ROWS_PER_ROUND_BYTES: usize = 12 << 20;
/// The SDK times its requests. This is only for a connector that hangs, or has yet to log in.
const GRACE: Duration = Duration::from_secs(30);

pub(super) struct Sdk {
    /// The protocol has one request at a time. Whoever holds this sends all calls that wait.
    process: tokio::sync::Mutex<ConnectorSink>,
    waiting: Mutex<VecDeque<Waiting>>,
    gets_per_round: usize,
}

struct Waiting {
    call: Json,
    is_get: bool,
    answer: oneshot::Sender<Result<Answer, WriteError>>,
}

impl Sdk {
    pub fn new(config: &OracleNosqlConfig) -> Result<Self, Reason> {
        let passphrase = passphrase(config)?;
        let settings = settings(config, passphrase.is_some())?;
        let connector = Connector {
            name: SPEC.name.to_owned(),
            executable: find()?,
            must_be_production_ready: false,
            timeout: config.request_timeout_seconds.seconds() * 2 + GRACE,
            environment: Vec::from_iter(passphrase.map(|secret| (PASSPHRASE_VARIABLE, secret))),
        };
        Ok(Self {
            process: ConnectorSink::new(connector.with_section(settings)).into(),
            waiting: Mutex::default(),
            gets_per_round: (ROWS_PER_ROUND_BYTES / config.max_value_bytes.usize()).max(1),
        })
    }

    pub async fn call(&self, call: Call<'_>) -> Result<Answer, WriteError> {
        let (answer, mut answered) = oneshot::channel();
        self.waiting.lock().push_back(Waiting {
            call: call.to_json(),
            is_get: matches!(call, Call::Get(_)),
            answer,
        });
        // Lets the other records of the batch join this round.
        tokio::task::yield_now().await;
        loop {
            tokio::select! {
                biased;
                answer = &mut answered => {
                    let abandoned = || WriteError::Unavailable("the request was abandoned".into());
                    return answer.unwrap_or_else(|_| Err(abandoned()));
                }
                process = self.process.lock() => self.send_round(&process).await,
            }
        }
    }

    async fn send_round(&self, process: &ConnectorSink) {
        let (calls, senders) = self.next_round();
        match process.call(&calls).await {
            Ok(answers) => senders
                .into_iter()
                .zip(answers)
                .for_each(|(sender, answer)| drop(sender.send(Ok(answer)))),
            Err(error) => senders
                .into_iter()
                .for_each(|to| drop(to.send(Err(error.clone())))),
        }
    }

    fn next_round(&self) -> (Vec<Json>, Vec<oneshot::Sender<Result<Answer, WriteError>>>) {
        let (mut waiting, mut gets) = (self.waiting.lock(), 0);
        let fitting = waiting.iter().take_while(|next| {
            gets += usize::from(next.is_get);
            gets <= self.gets_per_round
        });
        let count = fitting.count();
        let round = waiting.drain(..count);
        round.map(|next| (next.call, next.answer)).unzip()
    }
}

fn find() -> Result<PathBuf, Reason> {
    let beside_us = env::current_exe().map(|program| program.with_file_name(EXECUTABLE));
    let found = beside_us.ok().filter(|path| path.is_file());
    found.or_else(|| find_on_path(EXECUTABLE)).ok_or_else(|| {
        Reason::from(format!(
            "the oracle_nosql sink needs the executable {EXECUTABLE}, beside nats-sink or on \
             PATH. In the source of this release, run: cargo install --locked --path \
             connectors/oracle-nosql"
        ))
    })
}

fn passphrase(config: &OracleNosqlConfig) -> Result<Option<Secret>, String> {
    let variable = config.oci_private_key_passphrase_env.as_ref();
    variable
        .filter(|_| config.login() == super::Login::OciConfigFile)
        .map(|variable| variable.secret("oci_private_key_passphrase_env"))
        .transpose()
}

fn settings(config: &OracleNosqlConfig, has_passphrase: bool) -> Result<Json, Reason> {
    let oci_file = config.oci_config_file.as_deref();
    let timeout = config.request_timeout_seconds.seconds();
    Ok(json_object! {
        "url": config.endpoint.url()?,
        "auth_mode": config.login().as_str(),
        "timeout_ms": timeout.as_millis().max(1) as u64,
        "namespace": config.namespace.as_deref(),
        "compartment_id": config.compartment_id.as_deref(),
        "cloudsim_tenant_id": &*config.cloudsim_tenant_id,
        "oci_config_file": oci_file.unwrap_or("~/.oci/config"),
        "oci_profile": config.oci_profile.as_str(),
        "oci_private_key_passphrase_env": has_passphrase.then_some(PASSPHRASE_VARIABLE),
        "table_name": config.table_name.as_str(),
        "key_field": config.key_field.as_str(),
        "value_field": config.value_field.as_str(),
        "stored_at_field": config.stored_at_field.as_str(),
    })
}
