//! Tables whose columns follow the data: `"fields": "auto"`.
//!
//! The tables' columns at one moment give a `Shape`, which is an ordinary projection. Projecting a
//! record through it also shows what the record needs of its table. The sink makes those changes,
//! reads the tables again, and leaves the writing to the one SQL writer. The tables are the only
//! state, so any number of workers can do this at once.

mod foresight;
mod growth;
mod proposal;
mod reader;
mod shape;
mod sink;
mod survey;

use std::sync::Arc;

use nats_sink_model::metrics::Metrics;
use nats_sink_model::sink::Sink;

pub(crate) use self::foresight::foresee;
pub use self::proposal::Proposal;
pub(crate) use self::reader::AutoReader;
pub(crate) use self::shape::Settings;
use self::sink::AutoSink;
use super::{Database, Dialect, Events, SqlSink, Tables, WriterOptions};
use crate::table::KeyRule;

/// The sink that a config's tables describe. `shared_keys` is as for [`Events::new`].
pub fn open_sink(
    database: Arc<dyn Database>,
    dialect: &'static dyn Dialect,
    tables: &Tables,
    shared_keys: KeyRule,
    options: WriterOptions,
    metrics: &Arc<Metrics>,
) -> Box<dyn Sink> {
    let auto_create = options.auto_create;
    let writer = SqlSink::new(
        database,
        Arc::new(Events::new(tables, shared_keys)),
        options,
    );
    if !tables.has_auto() {
        return Box::new(writer);
    }
    let settings = Settings {
        tables: tables.clone(),
        dialect,
        shared_keys,
        auto_create,
    };
    Box::new(AutoSink::new(settings, &writer, Arc::clone(metrics)))
}
