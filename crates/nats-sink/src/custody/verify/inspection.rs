//! Asks the tables that keep no whole records what they hold for the stream's messages.

use anyhow::{Result, anyhow};
use nats_sink_model::record::{Origin, Record};
use nats_sink_pipeline::ports::{Prepared, Verdict};
use nats_sink_storage::read_back::Holding;

use super::audit::{Audit, AuditedSink};
use super::findings::{Count, Finding, Kind};

/// For one message, an item for each sink. `None` leaves it to that sink's records.
pub(super) type Holdings = Vec<Option<Holding>>;

/// Each message is looked for only in the sinks of its route.
pub(super) async fn inspect(
    sinks: &[AuditedSink<'_>],
    messages: &[&Prepared],
) -> Result<Vec<Holdings>> {
    let mut holdings = vec![vec![None; sinks.len()]; messages.len()];
    for (target, sink) in sinks.iter().enumerate() {
        let Some(reader) = &sink.reader else { continue };
        let is_routed = |at: &usize| match &messages[*at].verdict {
            Verdict::Deliver(route) => route.iter().any(|leg| leg.target == target),
            _ => false,
        };
        let routed = Vec::from_iter((0..messages.len()).filter(is_routed));
        let record = |at: &usize| -> &Record { &messages[*at].record };
        let records = Vec::from_iter(routed.iter().map(record));
        let found = reader.inspect(&records).await;
        let found = found.map_err(|cause| anyhow!("sink {}: {cause}", sink.name))?;
        for (at, holding) in routed.into_iter().zip(found) {
            holdings[at][target] = holding;
        }
    }
    Ok(holdings)
}

/// Whether the sink has all that the message asks of it, be that altered or not.
pub(super) fn is_accounted_for(holding: &Holding) -> bool {
    !matches!(holding, Holding::Superseded | Holding::Missing)
}

impl Audit {
    /// Counts or reports the holdings that account for a message.
    pub(super) fn note_holdings(
        &self,
        sinks: &[AuditedSink<'_>],
        origin: &Origin,
        holdings: &Holdings,
    ) -> Result<()> {
        for (sink, holding) in sinks.iter().zip(holdings) {
            match holding {
                Some(Holding::NoRow) => self.tally(Count::WithoutRows),
                Some(Holding::Matches) => self.tally(Count::MatchedRows),
                Some(Holding::Recorded) => self.tally(Count::Recorded),
                Some(Holding::Altered(parts)) => {
                    let parts = parts.join(", ");
                    let problem = format!("the table differs from the message in: {parts}");
                    let finding = Finding::new(Kind::Altered, problem).within(sink.name);
                    let finding = finding.about(&origin.stream, origin.stream_sequence);
                    self.index.report(finding)?;
                }
                Some(Holding::Superseded | Holding::Missing) | None => {}
            }
        }
        Ok(())
    }
}
