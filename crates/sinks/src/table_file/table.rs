//! A load into a file, of either format.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use nats_sink_model::record::{Reason, Record, Timestamp};
use nats_sink_model::sink::{Outcome, WriteError};
use nats_sink_storage::sql::{Blocking, DbError};
use nats_sink_storage::table::RowWriter;
use nats_sink_storage::table_store::{EachStoredRow, LoadMode, Scan, StoreTable, TableLoad};

use super::Format;
use super::place::{Place, has_content};

pub(super) struct FileTable(Blocking<Writer>);

struct Writer {
    path: PathBuf,
    format: Box<dyn Format>,
    load: TableLoad,
    /// From the inspection to the end of the load.
    place: Option<Place>,
    /// After a failed write, nobody knows which rows the staged version has.
    staging_failure: Option<DbError>,
}

impl FileTable {
    pub fn new(path: PathBuf, format: Box<dyn Format>, load: TableLoad) -> Self {
        Self(Blocking::new(Writer {
            path,
            format,
            load,
            place: None,
            staging_failure: None,
        }))
    }
}

fn claimed(place: Option<&Place>) -> io::Result<&Place> {
    place.ok_or_else(|| io::Error::other("the load has ended"))
}

impl Writer {
    fn failure(&self, attempt: &str, error: &io::Error) -> DbError {
        let problem = format_args!("cannot {attempt} {}: {error}", self.path.display());
        match error.kind() {
            io::ErrorKind::InvalidData | io::ErrorKind::PermissionDenied => {
                DbError::misconfigured(problem)
            }
            _ => DbError::unavailable(problem),
        }
    }

    fn inspect(&mut self) -> io::Result<()> {
        self.place = Some(Place::claim(&self.path)?);
        if self.load.mode != LoadMode::Replace && has_content(&self.path)? {
            self.format.check(&self.path)?;
        }
        Ok(())
    }

    fn scan(&self, columns: &[usize], each: &mut EachStoredRow<'_>) -> io::Result<()> {
        if has_content(&self.path)? {
            self.format.scan(&self.path, columns, each)?;
        }
        Ok(())
    }

    fn write(&mut self, batch: &[Arc<Record>]) -> io::Result<Vec<Outcome>> {
        let (place, projection) = (claimed(self.place.as_ref())?, &self.load.projection);
        let (mut outcomes, now) = (Vec::with_capacity(batch.len()), Timestamp::now());
        let mut rows = |out: &mut dyn RowWriter| {
            let Some(record) = batch.get(outcomes.len()) else {
                return false;
            };
            let projected = projection.project(record, now, out);
            outcomes.push(projected.map_or_else(Outcome::Rejected, |()| Outcome::Stored));
            true
        };
        match self.load.mode {
            LoadMode::Replace => self.format.stage(place, &mut rows)?,
            LoadMode::Append | LoadMode::Merge => self.format.append(place, &mut rows)?,
        }
        Ok(outcomes)
    }

    fn finish(&mut self) -> io::Result<()> {
        match self.load.mode {
            LoadMode::Replace => self.format.publish_staged(claimed(self.place.as_ref())?),
            LoadMode::Append | LoadMode::Merge => Ok(()),
        }
    }

    /// Runs a step that changes files.
    fn change<T>(&mut self, step: impl FnOnce(&mut Self) -> io::Result<T>) -> Result<T, DbError> {
        if let Some(earlier) = &self.staging_failure {
            return Err(DbError::new(earlier.fault, &earlier.reason));
        }
        step(self).map_err(|error| {
            let is_staging = self.load.mode == LoadMode::Replace;
            self.staging_failure = is_staging.then(|| self.failure("write", &error));
            self.failure("write", &error)
        })
    }
}

#[async_trait]
impl StoreTable for FileTable {
    async fn inspect(&self) -> Result<(), Reason> {
        let inspected = self.0.run(|writer| writer.change(Writer::inspect)).await;
        inspected.map_err(|error| error.reason)
    }

    async fn scan(&self, scan: Scan, each: &mut EachStoredRow<'_>) -> Result<(), Reason> {
        let read = move |writer: &mut Writer, each: &mut EachStoredRow<'_>| {
            let scanned = writer.scan(&scan.columns, each);
            scanned.map_err(|error| writer.failure("read", &error))
        };
        self.0
            .stream(read, each)
            .await
            .map_err(|error| error.reason)
    }

    async fn write(&self, batch: &[Arc<Record>]) -> Result<Vec<Outcome>, WriteError> {
        let batch = batch.to_vec();
        let write = move |writer: &mut Writer| writer.change(|it| it.write(&batch));
        Ok(self.0.run(write).await?)
    }

    async fn finish(&self) -> Result<(), Reason> {
        let finished = self.0.run(|writer| writer.change(Writer::finish)).await;
        finished.map_err(|error| error.reason)
    }

    async fn close(&self) {
        let release = |writer: &mut Writer| {
            writer.place = None;
            Ok(())
        };
        drop(self.0.run(release).await);
    }
}
