//! What must hold of each parser that reads outside input.
//!
//! Each `check` makes a case out of any bytes, and panics if its property does not hold. The tests
//! feed it seeded bytes, and `scripts/fuzz` those of libFuzzer.

pub mod canonical_json;
pub mod config;
pub mod config_text;
pub mod dead_letter;
pub mod decoding;
mod draw;
pub mod field_values;
pub mod ledger;
pub mod mask;
pub mod payload;
pub mod plugin_reply;
pub mod spool;
pub mod subject;
pub mod tolerant_reader;
pub mod uri;

/// Which way a case went, so that the tests can tell that the cases go every way.
pub type Verdict = &'static str;

const PROJECT_ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// Stands for a password or a payload.
const SECRET: &str = "hunter2";

#[track_caller]
fn assert_fit_for_a_log(text: &str) {
    assert!(
        !text.contains(SECRET) && !text.contains(['\r', '\n']),
        "{text:?}"
    );
}
