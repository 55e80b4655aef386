//! Tells the stages how the tables with `changes` will read a record.

use std::sync::Arc;

use nats_sink_model::record::{Payload, Record, SubjectPattern};
use nats_sink_pipeline::stages::Changes;
use nats_sink_pipeline::stages::routing::RoutingConfig;
use nats_sink_storage::changes::Reading;
use nats_sink_storage::sql::Tables;

use super::reach::may_reach;
use super::{Destination, Destinations};

#[derive(Debug)]
pub(super) struct ChangeTables {
    /// Those of each SQL sink, with its name.
    sinks: Vec<(String, Tables)>,
    /// `None` without a fan-out.
    routing: Option<RoutingConfig>,
}

impl ChangeTables {
    /// `None` if no sink has `changes`.
    pub fn of(destinations: &Destinations) -> Option<Arc<dyn Changes>> {
        if !destinations.reads_changes() {
            return None;
        }
        let tables = |sink: Destination<'_>| {
            Some((sink.name.to_owned(), sink.config.sql()?.tables().clone()))
        };
        let is_fanout = destinations.single().is_none();
        Some(Arc::new(Self {
            sinks: destinations
                .active()
                .into_iter()
                .filter_map(tables)
                .collect(),
            routing: is_fanout.then(|| destinations.routing.clone()),
        }))
    }

    /// The first answer that `ask` gets from a table to which this subject may go.
    fn find<T>(&self, subject: &str, ask: impl Fn(&Reading) -> Option<T>) -> Option<T> {
        self.sinks.iter().find_map(|(name, tables)| {
            let answer = match tables.route_for(subject) {
                Some(position) => ask(&tables.all()[position].reading),
                // Debezium's tombstone is acknowledged also where no route matches.
                None => tables.all().iter().find_map(|it| ask(&it.reading)),
            };
            answer.filter(|_| self.may_go(subject, name))
        })
    }

    fn may_go(&self, subject: &str, sink: &str) -> bool {
        match (&self.routing, SubjectPattern::new(subject)) {
            (Some(routing), Ok(subject)) => may_reach(routing, &subject, sink),
            _ => true,
        }
    }
}

impl Changes for ChangeTables {
    fn is_marker(&self, record: &Record) -> bool {
        let ask = |reading: &Reading| reading.is_marker(record).then_some(());
        record.sent_size_bytes() == 0 && self.find(&record.subject, ask).is_some()
    }

    fn lost_placeholder(&self, record: &Record, mapped: &Payload) -> Option<String> {
        self.find(&record.subject, |reading| {
            reading.lost_placeholder(record.payload(), mapped)
        })
    }
}
