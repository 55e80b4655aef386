//! What a sample says of a config, for `doctor` and `preview`.

use nats_sink_jetstream::inspect::Finding;

use super::{Outcome, Preview};

const SEE_PREVIEW: &str = "`nats-sink preview` shows each message";
const MOST_NAMED_KEYS: usize = 20;

impl Preview<'_> {
    /// None is an error, because a worker runs all the same.
    pub fn findings(&self) -> Vec<Finding> {
        let total = self.messages.len();
        if total == 0 {
            return vec![Finding::ok(
                "the stream has no message to try the config on",
            )];
        }
        let mut findings = self.mismatches();
        for (outcome, verb) in [
            (Outcome::Rejected, "be rejected"),
            (Outcome::Waiting, "have to wait"),
        ] {
            if let Some(example) = self.example(outcome) {
                let count = self.count(outcome);
                findings.push(Finding::warning(
                    format_args!("{count} of the latest {total} messages would {verb}, {example}"),
                    format_args!("Unless that is meant, change the config; {SEE_PREVIEW}"),
                ));
            }
        }
        let filtered = self.count(Outcome::Filtered);
        if let Some(example) = self
            .example(Outcome::Filtered)
            .filter(|_| filtered == total)
        {
            findings.push(Finding::warning(
                format_args!(
                    "all of the latest {total} messages would be acknowledged and not stored, \
                     {example}"
                ),
                format_args!("Check the filter and the routes; {SEE_PREVIEW}"),
            ));
        }
        if findings.is_empty() {
            let stored = self.count(Outcome::Stored);
            findings.push(Finding::ok(format_args!(
                "of the latest {total} messages, {stored} would be stored and {filtered} filtered"
            )));
        }
        findings
    }

    /// The masks and fields that find no value, and the keys that find no column.
    pub fn mismatches(&self) -> Vec<Finding> {
        let mut findings = self.silent_masks.clone();
        findings.extend(self.silent_fields());
        for sink in &self.sinks {
            for ((table, cause), keys) in &sink.preview.keys_without_column {
                let named = keys.iter().take(MOST_NAMED_KEYS);
                let mut named = Vec::from_iter(named.map(|key| format!("{key:?}")));
                if keys.len() > MOST_NAMED_KEYS {
                    named.push(format!("and {} more", keys.len() - MOST_NAMED_KEYS));
                }
                findings.push(Finding::warning(
                    format_args!(
                        "the table {} of sink {} would have no column for {}, because {cause}",
                        sink.preview.tables[*table].name,
                        sink.destination.name,
                        named.join(", ")
                    ),
                    "Give each such key a column or a listed field, or name it in `except` of \"auto\"",
                ));
            }
        }
        findings
    }

    /// The newest message that has this outcome, with the reason.
    fn example(&self, wanted: Outcome) -> Option<String> {
        self.messages.iter().rev().find_map(|message| {
            let (outcome, reason) = self.outcome(message);
            let reason = reason.filter(|_| outcome == wanted)?;
            let sequence = message.record.origin.stream_sequence;
            Some(format!("such as sequence {sequence}: {reason}"))
        })
    }
}
