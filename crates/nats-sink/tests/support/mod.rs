//! The end-to-end harness. Most tests need only a [`Rig`]:
//!
//! ```ignore
//! let rig = Rig::with_payloads([r#"{"id":1}"#]).await;
//! let config = rig.config_with(json!({"delivery": {"batch_size": 10}}));
//! let mut worker = config.worker();
//! rig.wait_until_settled().await;
//! assert_eq!(worker.terminate().await, Some(0));
//! assert_eq!(config.stored()[0]["payload"]["id"], 1);
//! ```
//!
//! Everything that it starts is killed when dropped, and shows its log if the test is failing.

mod azurite;
pub mod certificates;
mod command;
mod config;
mod database;
pub mod duckdb;
mod jetstream;
mod minio;
pub mod operator;
mod plugin;
mod process;
pub mod proxy;
mod raw;
mod rig;
mod server;
mod stored;
mod tools;
mod wait;

pub use azurite::Azurite;
pub use command::{
    Command, Finished, assert_hides, assert_says, json_lines, nats_sink, peer, strace,
};
pub use config::{
    CONSUMER, Config, DLQ_STREAM, DLQ_SUBJECT, KEY, OTHER_KEY, PUBLIC_KEY, STREAM, SUBJECTS, field,
    file_sink, http_sink,
};
pub use database::database_at;
pub use jetstream::JetStream;
pub use minio::{LOGIN, LOGIN_VARIABLE, Minio};
pub use plugin::ExamplePlugin;
pub use process::{Process, Signal};
pub use raw::{RawMessage, publish_raw};
pub use rig::{Rig, user};
pub use server::Server;
pub use stored::{files_under, mode_of, records_under, sequences_under};
pub use tools::{obtain, obtain_or_skip, project_root, python, skip};
pub use wait::{wait_for, wait_until};
