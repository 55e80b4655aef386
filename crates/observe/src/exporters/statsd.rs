//! StatsD. Everything is a gauge, because a StatsD counter is an increment and ours are totals.

use nats_sink_model::config::{Int, NULL};
use nats_sink_model::record::Reason;

use super::label_suffix;
use crate::export::{Datagrams, Exporter, Plan, datagram_section};
use crate::number::number_text;
use crate::policy::Approved;
use crate::policy::text::Prefix;

datagram_section! {
    Statsd, port 8125, {
        metric_prefix: Option<Prefix> = NULL,
        max_datagram_bytes: Int<128, 65_507> = 1432,
    }
}

impl Exporter for Statsd {
    const TITLE: &str = "StatsD";
    const SECTION: &str = "statsd";

    fn plan(&self, approved: &Approved) -> Result<Plan, Reason> {
        let prefix = self
            .metric_prefix
            .as_deref()
            .unwrap_or(&approved.namespace)
            .replace(':', "_");
        // StatsD has no tags, and keeps only the last value of a gauge.
        let prefix = match &approved.worker_id {
            Some(id) => format!("{prefix}.{id}"),
            None => prefix,
        };
        let lines = approved.rows().iter().map(|row| {
            let name = format!("{prefix}.{}{}", row.name(), label_suffix(row));
            let line = format!("{name}:{}|g", number_text(row.value));
            // A value with a sign is a change, so a negative one must start from zero.
            if row.value < 0.0 {
                format!("{name}:0|g\n{line}")
            } else {
                line
            }
        });
        Ok(Plan::Datagrams(Datagrams {
            socket: self.socket()?,
            lines: lines.collect(),
            limit: ("max_datagram_bytes", self.max_datagram_bytes.usize()),
            unit: "datagrams",
        }))
    }
}
