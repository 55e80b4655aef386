//! End-to-end tests: the real executables against real servers. One binary, so it links once.

pub mod support;

mod archive;
mod commands;
mod config_errors;
mod config_files;
mod config_verdicts;
mod connection;
mod consumers;
mod custody;
mod decode;
mod digits;
mod durability;
mod embedding;
mod endpoint;
mod harness;
mod http_sinks;
mod ingest;
mod limits;
mod manual;
mod message_text;
mod metrics_cli;
mod operating;
mod oracle;
mod payloads;
mod permissions;
mod plugins;
mod repair;
mod routing;
mod run;
mod s3;
mod service;
mod spool;
mod sql;
mod stages;
mod stores;
mod transform;
