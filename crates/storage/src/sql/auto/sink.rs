//! The SQL writer, with a new projection whenever a table's columns change.

use std::sync::Arc;

use nats_sink_model::metrics::{Counter, Metrics};
use nats_sink_model::record::Record;
use nats_sink_model::sink::{
    CheckOutcome, Ending, Outcome, Sink, SinkProfile, WriteError, async_trait,
};
use parking_lot::Mutex;

use super::growth::Growth;
use super::shape::{Settings, Shape};
use super::survey::Survey;
use crate::encode_ahead::EncodeAhead;
use crate::sql::writer::first_part;
use crate::sql::{Connection, DbError, SqlSink};
use crate::table::Projection;
use crate::table::fields::IgnoredKeys;
use crate::table::fields::MAX_FIELDS;

/// Each round but the last follows a change to a table, by this worker or another.
const MOST_ROUNDS: usize = 4 * MAX_FIELDS;

pub(super) struct AutoSink {
    current: Mutex<Arc<Generation>>,
    /// Held while the tables are changed or read again.
    turn: tokio::sync::Mutex<()>,
    /// One for each table.
    logs: Arc<[IgnoredKeys]>,
    metrics: Arc<Metrics>,
}

/// All that depends on the tables' columns.
struct Generation {
    shape: Arc<Shape>,
    surveys: EncodeAhead<Survey>,
    writer: SqlSink,
}

impl Generation {
    /// It takes the connections and the options of `earlier`.
    fn new(shape: Shape, earlier: &SqlSink, logs: &Arc<[IgnoredKeys]>) -> Arc<Self> {
        let shape = Arc::new(shape);
        let (surveyed, logs) = (Arc::clone(&shape), Arc::clone(logs));
        let wraps_nul = earlier.wraps_nul();
        let survey = move |record: &Record, now| {
            let mut survey = Survey::of(&surveyed, &logs, record, now);
            if wraps_nul && let Ok(rows) = &mut survey.rows {
                rows.wrap_nul(surveyed.projection.tables(), record);
            }
            survey
        };
        Arc::new(Self {
            surveys: EncodeAhead::new(survey),
            writer: earlier.successor(shape.projection.clone(), shape.basis()),
            shape,
        })
    }

    fn is_outdated(&self) -> bool {
        self.writer.basis.is_outdated()
    }
}

fn never_settles() -> WriteError {
    DbError::unavailable("the columns of a table keep changing").into()
}

impl AutoSink {
    pub fn new(settings: Settings, writer: &SqlSink, metrics: Arc<Metrics>) -> Self {
        let found = settings.nothing_found();
        let logs = Arc::from_iter(found.iter().map(|_| IgnoredKeys::default()));
        let unread = Generation::new(Shape::new(&Arc::new(settings), found), writer, &logs);
        unread.writer.basis.outdate();
        Self {
            current: Mutex::new(unread),
            turn: tokio::sync::Mutex::default(),
            logs,
            metrics,
        }
    }

    fn current(&self) -> Arc<Generation> {
        Arc::clone(&self.current.lock())
    }

    /// The generation of the tables as they are now.
    async fn fresh(&self) -> Result<Arc<Generation>, DbError> {
        self.evolve(&self.current(), &[], &mut Growth::default())
            .await?;
        Ok(self.current())
    }

    /// Reads the tables again and, if they are as `known`, makes one round of the changes that the
    /// records need. False if the surveys still hold, and nothing is left to try.
    async fn evolve(
        &self,
        known: &Arc<Generation>,
        surveys: &[Survey],
        growth: &mut Growth,
    ) -> Result<bool, DbError> {
        let _turn = self.turn.lock().await;
        if !Arc::ptr_eq(known, &self.current()) {
            return Ok(true);
        }
        loop {
            let mut lease = known.writer.lease().await?;
            let evolved = self
                .evolve_on(&mut *lease.connection, known, surveys, growth)
                .await;
            if !known.writer.end(lease, &evolved.clone().map(drop)).await {
                return evolved;
            }
        }
    }

    async fn evolve_on(
        &self,
        connection: &mut dyn Connection,
        known: &Generation,
        surveys: &[Survey],
        growth: &mut Growth,
    ) -> Result<bool, DbError> {
        if self.renew(connection, known).await? {
            return Ok(true);
        }
        let round = growth.next_round(&known.shape, surveys);
        if round.is_empty() {
            return Ok(false);
        }
        for survey in round {
            growth.meet(connection, &known.shape, survey).await?;
        }
        self.renew(connection, known).await.map(|_| true)
    }

    /// Replaces `known` if the tables have other columns, and says whether it did.
    async fn renew(
        &self,
        connection: &mut dyn Connection,
        known: &Generation,
    ) -> Result<bool, DbError> {
        let settings = &known.shape.settings;
        let found = settings.find(connection).await?;
        if !known.is_outdated() && known.shape.is_of(&found) {
            return Ok(false);
        }
        let next = Generation::new(Shape::new(settings, found), &known.writer, &self.logs);
        *self.current.lock() = next;
        Ok(true)
    }

    /// Writes the batch, or as many of its first records as fill a part.
    async fn write_part(&self, batch: &[Arc<Record>]) -> Result<Vec<Outcome>, WriteError> {
        let mut growth = Growth::default();
        for _ in 0..MOST_ROUNDS {
            let mut generation = self.current();
            if generation.is_outdated() {
                generation = self.fresh().await?;
            }
            let surveys = first_part(generation.surveys.encoded(batch).await, |it| &it.rows);
            if surveys.iter().any(Survey::depends_on_table)
                && self.evolve(&generation, &surveys, &mut growth).await?
            {
                continue;
            }
            let stored = self.store(&generation, batch, surveys, &growth).await;
            if stored.is_ok() || !generation.is_outdated() {
                return stored;
            }
        }
        Err(never_settles())
    }

    /// A record that still has needs is a suspect, because the table may be at fault.
    async fn store(
        &self,
        generation: &Generation,
        batch: &[Arc<Record>],
        surveys: Vec<Survey>,
        growth: &Growth,
    ) -> Result<Vec<Outcome>, WriteError> {
        let (mut rows, mut notes) = (Vec::with_capacity(batch.len()), Vec::new());
        for (position, survey) in surveys.into_iter().enumerate() {
            let refusal = growth.refusal(&survey).cloned();
            if refusal.is_some() || survey.ignored > 0 {
                notes.push((
                    position,
                    refusal.clone(),
                    survey.table,
                    survey.ignored,
                    survey.news,
                ));
            }
            rows.push(refusal.map_or(survey.rows, Err));
        }
        let mut outcomes = generation.writer.write_rows(batch, rows).await?;
        for (position, refusal, table, ignored, news) in notes {
            if let Some(refusal) = refusal {
                outcomes[position] = Outcome::Suspect(refusal);
            } else if outcomes[position] == Outcome::Stored {
                self.metrics.add(Counter::KeysWithoutColumn, ignored);
                for (key, cause) in news {
                    self.logs[table].log(&generation.shape.tables.all()[table].name, &key, cause);
                }
            }
        }
        Ok(outcomes)
    }
}

#[async_trait]
impl Sink for AutoSink {
    async fn write(&self, batch: &[Arc<Record>]) -> Result<Vec<Outcome>, WriteError> {
        let mut outcomes = Vec::with_capacity(batch.len());
        while outcomes.len() < batch.len() {
            let part = self.write_part(&batch[outcomes.len()..]).await?;
            outcomes.extend(part);
        }
        Ok(outcomes)
    }

    fn table_of(&self, record: &Record) -> usize {
        self.current().writer.table_of(record)
    }

    fn encode_ahead(&self, next: Vec<Arc<Record>>) {
        let generation = self.current();
        if !generation.shape.projection.multiplies() {
            generation.surveys.begin(next);
        }
    }

    async fn check(&self) -> Result<(), WriteError> {
        for _ in 0..MOST_ROUNDS {
            let generation = self.fresh().await?;
            let checked = generation.writer.check().await;
            if !generation.is_outdated() {
                return checked;
            }
        }
        Err(never_settles())
    }

    async fn check_read_only(&self) -> Result<CheckOutcome, WriteError> {
        let mut generation = self.current();
        // Connecting would create the file.
        if generation.writer.missing_file().is_none() {
            generation = self.fresh().await?;
        }
        generation.writer.check_read_only().await
    }

    async fn close(&self, ending: Ending) -> Result<(), WriteError> {
        let generation = self.current();
        generation.writer.close(ending).await
    }

    fn profile(&self) -> SinkProfile {
        self.current().writer.profile()
    }
}
