//! Stores what can be stored of a batch that has failed as a whole.

use std::collections::HashSet;

use nats_sink_model::sink::Outcome;

use super::SqlSink;
use crate::sql::transaction::Transaction;
use crate::sql::{Connection, DbError, Fault};
use crate::table::fields::Value;

/// Rejects the records whose own values the driver has refused, which a trial would only repeat.
/// False if there are none.
fn reject(
    part: &mut Transaction<'_>,
    causes: &[(usize, DbError)],
    outcomes: &mut [Option<Outcome>],
) -> bool {
    let mut rejected = HashSet::new();
    for (position, cause) in causes {
        if cause.fault == Fault::BadRow && rejected.insert(*position) {
            outcomes[*position] = Some(Outcome::Rejected(cause.clone().rejection()));
        }
    }
    part.remove(&rejected);
    !rejected.is_empty()
}

impl SqlSink {
    /// Gives each part a transaction of its own, so that a table that is missing or unfit holds up
    /// no other. Fails if none takes its rows.
    pub(super) async fn store_apart(
        &self,
        parts: Vec<Transaction<'_>>,
        outcomes: &mut [Option<Outcome>],
    ) -> Result<(), DbError> {
        let mut last_error = None;
        for mut part in parts {
            let Err(error) = self.store(&mut part, true, outcomes).await else {
                continue;
            };
            if error.is_refusal() {
                // The engine writes refused rows again, and halves them.
                part.settle(outcomes, &Outcome::Untried);
            } else {
                part.settle(outcomes, &Outcome::Retry(error.reason.clone()));
            }
            last_error = Some(error);
        }
        let is_waiting = |it: &Option<_>| matches!(it, Some(Outcome::Retry(_)));
        match last_error {
            Some(error) if outcomes.iter().all(is_waiting) => Err(error),
            _ => Ok(()),
        }
    }

    /// Finds the refused records while the file is open. The engine's halving would open and close
    /// it for each half, or make many small inserts where the database only appends.
    pub(super) async fn sort_out(
        &self,
        connection: &mut dyn Connection,
        refused: Transaction<'_>,
        outcomes: &mut [Option<Outcome>],
    ) -> Result<(), DbError> {
        let parts = refused.into_independent_parts().into_iter().rev();
        let mut pending = Vec::from_iter(parts.map(|part| (part, true)));
        while let Some((mut part, is_whole)) = pending.pop() {
            let Err(error) = self.store_on(connection, &mut part, true).await else {
                self.report(&part, outcomes);
                continue;
            };
            if error.is_refusal() && part.positions().len() > 1 {
                let mut suspects = HashSet::new();
                if is_whole && let Ok(found) = self.suspects(connection, &part).await {
                    if connection.dialect().only_appends() && reject(&mut part, &found, outcomes) {
                        pending.extend((!part.tables.is_empty()).then_some((part, true)));
                        continue;
                    }
                    suspects.extend(found.into_iter().map(|(position, _)| position));
                }
                let parts = part.split(&*self.projection, suspects).into_iter().rev();
                pending.extend(parts.map(|part| (part, false)));
                continue;
            }
            let retry = Outcome::Retry(error.reason.clone());
            let (outcome, of_the_rest) = match error.fault {
                Fault::BadRow | Fault::Conflict => {
                    part.settle(outcomes, &Outcome::Rejected(error.rejection()));
                    continue;
                }
                // The engine weighs it, and may find that all would fail.
                Fault::Suspect => (
                    Outcome::Suspect(error.clone().rejection()),
                    Outcome::Untried,
                ),
                _ => (retry.clone(), retry),
            };
            part.settle(outcomes, &outcome);
            for (part, _) in &pending {
                part.settle(outcomes, &of_the_rest);
            }
            return Err(error);
        }
        Ok(())
    }

    /// The positions of the records whose rows the table that has just refused would probably
    /// refuse again, each with the cause.
    pub(super) async fn suspects(
        &self,
        connection: &mut dyn Connection,
        refused: &Transaction<'_>,
    ) -> Result<Vec<(usize, DbError)>, DbError> {
        let Some(index) = refused.last_written else {
            return Ok(Vec::new());
        };
        let target = self.ready(connection, index).await?;
        let table = &target.ready.table;
        // A partial row may be meant only to change one that is there, so no insert is tried.
        let (partial, puts): (Vec<_>, Vec<_>) = refused.tables[&index]
            .puts()
            .partition(|row| table.keeps_missing && row.values.contains(&Value::Absent));
        for row in partial {
            if let Some(cause) = target
                .loader
                .suspect_values(connection, &row.values)
                .await?
            {
                return Ok(vec![(row.position, cause)]);
            }
        }
        let values = Vec::from_iter(puts.iter().map(|row| row.values.clone()));
        let found = target.loader.suspects(connection, &values).await?;
        let explain = |(at, cause): (usize, DbError)| {
            let cause = cause.excusing_nulls(table, &values[at..=at]);
            (puts[at].position, cause)
        };
        Ok(found.into_iter().map(explain).collect())
    }
}
