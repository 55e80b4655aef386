//! The `oracle` sink, as far as it can be tested without a server, and one test for those who have one.

mod driver;
mod errors;
mod fake;
mod live;
mod peer;
mod writes;

use std::sync::Arc;

use nats_sink_model::config::{Reader, Setting};
use nats_sink_model::json::Json;
use nats_sink_model::record::Record;
use nats_sink_sinks::oracle::OracleConfig;
use serde_json::{Value, json};

pub use self::peer::peer;
use crate::support::Config;

/// With an `oracle` sink that is never dialled unless `settings` has a `dsn`.
pub fn config(base: Config, settings: Value) -> Config {
    let sink = json!({
        "type": "oracle", "dsn": "tcps://db.invalid/x", "user": "sink", "password": "dummy secret",
        "table": "events", "auto_create": true,
    });
    base.with_sink(sink).merge(json!({"sink": settings}))
}

fn section(settings: Value) -> OracleConfig {
    let text = config(Config::new(""), settings).json["sink"].to_string();
    let mut reader = Reader::default();
    let section = OracleConfig::read(&Json::parse(text.as_bytes()).unwrap(), &mut reader);
    section.unwrap_or_else(|| panic!("{:?}", reader.faults))
}

fn staged() -> Value {
    json!({"staging": {"enabled": true, "table": "stage"}})
}

fn changed(records: &[Arc<Record>], change: impl Fn(&mut Record)) -> Vec<Arc<Record>> {
    let mut records = records.to_vec();
    records.iter_mut().for_each(|it| change(Arc::make_mut(it)));
    records
}

#[tokio::test]
async fn long_numbers_are_bound_with_their_digits() {
    let place = fake::Place(fake::Fake::new(23), json!({}));
    crate::digits::long_numbers_keep_their_digits(&place).await;
}

mod directly {
    use super::*;

    nats_sink_model::sink_suite!(fake::Place(fake::Fake::new(23), json!({})));
}

mod through_staging {
    use super::*;

    nats_sink_model::sink_suite!(fake::Place(fake::Fake::new(19), staged()));
}
