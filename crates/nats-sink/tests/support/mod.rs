//! The end-to-end harness. Most tests need only a [`Rig`]:
//!
//! ```ignore
//! let rig = Rig::start().await;
//! rig.js.publish("orders.new", r#"{"id":1}"#).await;
//! let config = rig.config().merge(json!({"delivery": {"batch_size": 10}}));
//! let mut worker = config.worker();
//! rig.wait_until_settled().await;
//! assert_eq!(worker.terminate().await, Some(0));
//! assert_eq!(config.stored()[0]["payload"]["id"], 1);
//! ```
//!
//! Everything that it starts is killed when dropped, and shows its log if the test is failing.

mod command;
mod config;
mod database;
pub mod duckdb;
mod jetstream;
mod minio;
mod plugin;
mod process;
mod rig;
mod server;
mod stored;
mod tools;
mod wait;

pub use command::{Command, Finished, assert_says, nats_sink, strace};
pub use config::{CONSUMER, Config, DLQ_STREAM, DLQ_SUBJECT, STREAM, SUBJECTS};
pub use database::database_at;
pub use jetstream::JetStream;
pub use minio::Minio;
pub use plugin::ExamplePlugin;
pub use process::{Process, Signal};
pub use rig::{Rig, user};
pub use server::Server;
pub use stored::{files_under, records_under, sequences_under};
pub use tools::{obtain, obtain_or_skip, project_root, skip};
pub use wait::{wait_for, wait_until};
