//! A load into a store that only reads and writes rows, such as a file.

mod known;
mod rows;
mod sequences;

use std::cell::OnceCell;
use std::collections::HashSet;
use std::sync::Arc;

use nats_sink_model::record::{Origin, Reason, Record};
use nats_sink_model::sink::{Ending, Outcome, WriteError, async_trait};
use nats_sink_storage::table::TableName;
use nats_sink_storage::table_store::{LoadMode, StoreTable, TableLoad, TableStore};
use tokio::sync::Mutex;

use self::known::Known;
use self::rows::{StoredRow, any_row};
use self::sequences::Sequences;
use super::document::message_id;
use super::layout::Shape;
use super::plan::Plan;
use super::target::{IsKept, Refusal, Target, first_of};
use super::{Ingest, Strategy};

pub(super) struct StoreTarget {
    table: Box<dyn StoreTable>,
    name: TableName,
    shape: Shape,
    mode: LoadMode,
    /// In a replace, what it has written. Else what the table has, from the first write on.
    known: Mutex<Option<Known>>,
    refusal: Refusal,
}

impl StoreTarget {
    pub fn new(
        ingest: &Ingest,
        plan: &Plan,
        store: &dyn TableStore,
        refusal: Refusal,
    ) -> Result<Self, Reason> {
        let mode = match plan.strategy {
            Strategy::Replace => LoadMode::Replace,
            Strategy::Append => LoadMode::Append,
            Strategy::Merge => LoadMode::Merge,
        };
        let load = TableLoad {
            projection: plan.shape.projection(&plan.table, &plan.shape.key),
            mode,
            is_streaming: ingest.streaming.is_some(),
            evolves_schema: ingest.evolves_schema,
        };
        Ok(Self {
            table: store.table(load)?,
            name: plan.table.clone(),
            shape: plan.shape.clone(),
            mode,
            known: Mutex::default(),
            refusal,
        })
    }

    async fn any_row(
        &self,
        least_sequence: u64,
        test: impl FnMut(StoredRow) -> bool + Send,
    ) -> Result<bool, Reason> {
        any_row(&*self.table, &self.shape, least_sequence, test).await
    }

    async fn read_known(&self, first: &Origin) -> Result<Known, Reason> {
        let mut known = Known::starting_at(first);
        // Rows with another key, or none, are not told apart by their messages.
        if self.mode != LoadMode::Replace && self.shape.is_keyed_by_place() {
            let add = |row| {
                known.add(row);
                false
            };
            self.any_row(first.stream_sequence, add).await?;
        }
        Ok(known)
    }

    /// Writes the records that are not known, each once.
    async fn write_new(
        &self,
        batch: &[Arc<Record>],
        known: &mut Known,
    ) -> Result<Vec<Outcome>, WriteError> {
        let mut taken = Sequences::default();
        let is_new = |record: &Arc<Record>| {
            !known.has(&record.origin) && taken.insert(record.origin.stream_sequence)
        };
        let are_new: Vec<_> = batch.iter().map(is_new).collect();
        let new = batch.iter().zip(&are_new).filter(|(_, is_new)| **is_new);
        let new: Vec<_> = new.map(|(record, _)| record.clone()).collect();
        let mut written = Vec::new().into_iter();
        if !new.is_empty() {
            written = self.table.write(&new).await?.into_iter();
        }
        let outcome = |(record, is_new): (&Arc<Record>, bool)| {
            let outcome = match is_new.then(|| written.next()).flatten() {
                Some(outcome) => outcome,
                None if known.has(&record.origin) => Outcome::Duplicate,
                None => Outcome::Retry("another delivery of it was not stored".into()),
            };
            if outcome == Outcome::Stored {
                known.sequences.insert(record.origin.stream_sequence);
            }
            outcome
        };
        Ok(batch.iter().zip(are_new).map(outcome).collect())
    }
}

#[async_trait]
impl Target for StoreTarget {
    async fn inspect(&self) -> Result<(), Reason> {
        self.table.inspect().await
    }

    async fn has_rows(&self) -> Result<bool, Reason> {
        self.any_row(0, |_| true).await
    }

    async fn has_delivery(
        &self,
        (stream, consumer): (&str, &str),
        number: u64,
        least_sequence: u64,
    ) -> Result<bool, Reason> {
        let is_delivery = |row: StoredRow| {
            row.message.is_some_and(|it| it.stream == stream)
                && row
                    .delivery
                    .is_some_and(|it| it.0 == consumer && it.1 >= number)
        };
        self.any_row(least_sequence, is_delivery).await
    }

    async fn write(&self, batch: &[Arc<Record>]) -> Result<Vec<Outcome>, WriteError> {
        let Some(first) = first_of(batch) else {
            return Ok(Vec::new());
        };
        let mut slot = self.known.lock().await;
        let known = match slot.take() {
            Some(known) if known.first.stream_created_ns == first.stream_created_ns => known,
            _ => self
                .read_known(first)
                .await
                .map_err(WriteError::Misconfigured)?,
        };
        let known = slot.insert(known);
        if batch.iter().any(|it| known.clashes_with(&it.origin)) {
            let reason = self.refusal.of_recreated(&self.name, &first.stream);
            return Err(WriteError::Misconfigured(reason));
        }
        if self.mode == LoadMode::Merge || self.shape.is_streaming() {
            return self.table.write(batch).await;
        }
        let outcomes = self.write_new(batch, known).await;
        if outcomes.is_err() && self.mode == LoadMode::Append {
            // The rows may be there all the same.
            *slot = None;
        }
        outcomes
    }

    async fn check(&self) -> Result<(), WriteError> {
        Ok(())
    }

    async fn stop_writing(&self, _: Ending) -> Result<(), WriteError> {
        Ok(())
    }

    async fn would_lose_rows(&self, is_kept: &IsKept<'_>) -> Result<bool, Reason> {
        let slot = self.known.lock().await;
        let Some(new) = slot.as_ref().filter(|_| self.shape.is_keyed_by_place()) else {
            return self.has_rows().await;
        };
        let (stream, ids) = (&*new.first.stream, OnceCell::<HashSet<_>>::new());
        let is_lost = move |row: StoredRow| {
            let all_ids = || {
                new.sequences
                    .iter()
                    .map(|it| message_id(stream, it))
                    .collect()
            };
            let has_same_id = match (&row.message, &row.id) {
                (Some(it), _) => it.stream == stream && new.sequences.contains(it.sequence),
                (None, Some(id)) => ids.get_or_init(all_ids).contains(id),
                (None, None) => false,
            };
            let is_written_again = has_same_id && !new.is_older(&row);
            !is_written_again && !row.message.as_ref().is_some_and(is_kept)
        };
        self.any_row(0, is_lost).await
    }

    async fn finish(&self) -> Result<(), Reason> {
        self.table.finish().await
    }

    async fn release(&self) {
        self.table.close().await;
    }
}
