//! Stores what can be stored of a batch that has failed as a whole.

use std::collections::HashSet;

use nats_sink_model::sink::Outcome;

use super::SqlSink;
use crate::sql::share::Share;
use crate::sql::{Connection, DbError, Fault};

impl SqlSink {
    /// Gives each table a transaction of its own, so that one that is missing or unfit holds up no
    /// other. Fails if none takes its rows.
    pub(super) async fn store_apart(
        &self,
        shares: &mut Vec<Share>,
        outcomes: &mut [Option<Outcome>],
    ) -> Result<(), DbError> {
        let mut last_error = None;
        for share in std::mem::take(shares) {
            let mut alone = vec![share];
            let Err(error) = self.store(&mut alone, true, outcomes).await else {
                shares.append(&mut alone);
                continue;
            };
            for share in alone {
                // The engine writes refused rows again, and halves them.
                match error.is_refusal() {
                    true => share.settle(outcomes, &Outcome::Untried),
                    false => share.settle(outcomes, &Outcome::Retry(error.reason.clone())),
                }
            }
            last_error = Some(error);
        }
        let is_waiting = |it: &Option<_>| matches!(it, Some(Outcome::Retry(_)));
        (last_error.filter(|_| outcomes.iter().all(is_waiting))).map_or(Ok(()), Err)
    }

    /// Finds the refused rows while the file is open. The engine's halving would open and close it
    /// for each half.
    pub(super) async fn sort_out(
        &self,
        connection: &mut dyn Connection,
        shares: &mut Vec<Share>,
        outcomes: &mut [Option<Outcome>],
    ) -> Result<(), DbError> {
        let mut pending = Vec::from_iter(shares.drain(..).rev().map(|share| (share, true)));
        while let Some((mut share, is_whole)) = pending.pop() {
            let part = std::slice::from_mut(&mut share);
            let Err(error) = self.store_on(connection, part, true).await else {
                shares.push(share);
                continue;
            };
            if error.is_refusal() && share.entries.len() > 1 {
                let table = &self.layout.tables()[share.index];
                let mut doubtful = HashSet::new();
                if is_whole && let Ok(rows) = connection.doubtful_rows(table, &share.rows()).await {
                    doubtful.extend(rows.into_iter().map(|(at, _)| at));
                }
                let parts = share.split(table, &doubtful).into_iter().rev();
                pending.extend(parts.map(|part| (part, false)));
                continue;
            }
            let (outcome, of_the_rest) = match error.fault {
                Fault::BadRow | Fault::Conflict => {
                    share.settle(outcomes, &Outcome::Rejected(error.rejection()));
                    continue;
                }
                // The engine weighs it, and may find that all would fail.
                Fault::Suspect => (
                    Outcome::Suspect(error.clone().rejection()),
                    Outcome::Untried,
                ),
                _ => (
                    Outcome::Retry(error.reason.clone()),
                    Outcome::Retry(error.reason.clone()),
                ),
            };
            share.settle(outcomes, &outcome);
            for (share, _) in &pending {
                share.settle(outcomes, &of_the_rest);
            }
            return Err(error);
        }
        Ok(())
    }
}
