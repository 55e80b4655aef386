//! DogStatsD gauges for a Datadog Agent.

use nats_sink_model::config::setting::First;
use nats_sink_model::config::{Int, Map, NULL, Reader, empty_object};
use nats_sink_model::record::Reason;

use super::with_dimensions;
use crate::export::{Datagrams, Exporter, Plan, datagram_section};
use crate::number::number_text;
use crate::policy::Approved;
use crate::policy::text::{Prefix, check_pairs, harmless, word};

datagram_section! {
    Datadog, port 8125, {
        metric_prefix: Option<Prefix> = NULL,
        tags: Map<String> = empty_object(),
        include_metric_labels_as_tags: bool = false,
        max_datagram_bytes: Int<128, 65_507> = 1432,
    }
    check = |datadog: &mut Datadog, reader: &mut Reader| {
        let name = |text: &str| harmless(word(text, 128, First::Letter, "-./_")?, &[]);
        let value = |text: &str| harmless(word(text, 128, First::Letter, "-./:_")?, &[]);
        check_pairs(&mut datadog.tags, "tags", 10, [name, value], reader);
    }
}

impl Exporter for Datadog {
    const TITLE: &str = "Datadog";
    const SECTION: &str = "datadog";

    fn plan(&self, approved: &Approved) -> Result<Plan, Reason> {
        let prefix = self
            .metric_prefix
            .as_deref()
            .unwrap_or(&approved.namespace)
            .replace([':', '-'], "_");
        let wants_labels = self.include_metric_labels_as_tags;
        let rows = with_dimensions(approved, &self.tags, wants_labels, usize::MAX)?;
        let lines = rows.iter().map(|(row, tags)| {
            let tags: Vec<_> = tags
                .iter()
                .map(|(name, value)| format!("{name}:{value}"))
                .collect();
            let mark = if tags.is_empty() { "" } else { "|#" };
            format!(
                "{prefix}.{}:{}|g{mark}{}",
                row.name(),
                number_text(row.value),
                tags.join(",")
            )
        });
        Ok(Plan::Datagrams(Datagrams {
            socket: self.socket()?,
            lines: lines.collect(),
            limit: ("max_datagram_bytes", self.max_datagram_bytes.usize()),
            unit: "datagrams",
        }))
    }
}
