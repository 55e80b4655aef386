//! End-to-end tests: the real executables against real servers. One binary, so it links once.

pub mod support;

mod harness;
mod metrics_cli;
