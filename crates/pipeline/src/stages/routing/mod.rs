//! Chooses the sinks that a record goes to. The engine makes the copies.

mod config;
mod criteria;
mod router;
mod target;
mod values;

use nats_sink_model::config::Reader;

pub use config::{MatchMode, NoMatch, RouteConfig, RoutingConfig};
pub use criteria::{Criteria, HeaderCriterion};
pub use router::Router;
pub use target::{Name, Target, Targets};

/// Reports each item whose key an earlier item has too.
fn refuse_repeats<K: PartialEq>(keys: &[K], message: &str, reader: &mut Reader) {
    for (index, key) in keys.iter().enumerate() {
        if keys[..index].contains(key) {
            reader.refuse_at(index, message);
        }
    }
}

#[cfg(test)]
mod tests;
