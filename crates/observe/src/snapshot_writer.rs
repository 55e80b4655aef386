//! Keeps the snapshot file current, from a thread of its own.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use nats_sink_model::config::expand_home;
use nats_sink_model::metrics::{Gauge, Metrics, MetricsConfig, Namespace, Roster, Row, Snapshot};
use nats_sink_model::record::{Reason, Sha256, Timestamp};

use crate::files;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// An idle worker rewrites the file this often, so that it does not look dead.
const REFRESH_INTERVAL: Duration = Duration::from_secs(5);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);
/// A hung disk must not keep the worker from exiting.
const LAST_WRITE_WAIT: Duration = Duration::from_secs(5);

/// Dropping it writes the file once more, so a run that fails leaves its figures too.
#[derive(Debug)]
pub struct SnapshotWriter {
    // Each channel signals by closing.
    stop: Option<Sender<Infallible>>,
    ended: Receiver<Infallible>,
}

impl SnapshotWriter {
    /// `None` if the config asks for no snapshot. A file that cannot be written is only logged.
    pub fn start(config: &MetricsConfig, metrics: Arc<Metrics>) -> Result<Option<Self>, Reason> {
        Self::start_for(config, Roster::of(metrics))
    }

    /// The same, with the totals of these pipelines.
    pub fn start_for(config: &MetricsConfig, roster: Arc<Roster>) -> Result<Option<Self>, Reason> {
        let Some(path) = config.snapshot_file.as_ref().filter(|_| config.enabled) else {
            return Ok(None);
        };
        let path = expand_home(path, "metrics.snapshot_file")?;
        roster.mark_watched(false);
        let mut file = SnapshotFile::new(path, config.namespace.clone(), roster);
        let (stop, stopped) = mpsc::channel();
        let (running, ended) = mpsc::channel();
        let keep_current = move || {
            let _running = running;
            file.refresh(Instant::now());
            while stopped.recv_timeout(CHECK_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                file.refresh(Instant::now());
            }
            file.write(file.take(), Instant::now());
        };
        thread::Builder::new()
            .name("snapshot".into())
            .spawn(keep_current)
            .map_err(|error| format!("cannot start the thread that writes metrics: {error}"))?;
        Ok(Some(Self {
            stop: Some(stop),
            ended,
        }))
    }
}

impl Drop for SnapshotWriter {
    fn drop(&mut self) {
        self.stop = None;
        if self.ended.recv_timeout(LAST_WRITE_WAIT) == Err(RecvTimeoutError::Timeout) {
            tracing::warn!("gave up waiting for the last metrics snapshot to be written");
        }
    }
}

struct SnapshotFile {
    path: PathBuf,
    worker_id: String,
    namespace: Namespace,
    roster: Arc<Roster>,
    written: Option<(Instant, Vec<Row>)>,
    warned_at: Option<Instant>,
}

impl SnapshotFile {
    fn new(path: PathBuf, namespace: Namespace, roster: Arc<Roster>) -> Self {
        Self {
            worker_id: worker_id(&path),
            path,
            namespace,
            roster,
            written: None,
            warned_at: None,
        }
    }

    fn take(&self) -> Snapshot {
        Snapshot {
            worker_id: Some(self.worker_id.clone()),
            ..Snapshot::take(&self.roster.total(), &self.namespace, Timestamp::now())
        }
    }

    fn refresh(&mut self, now: Instant) {
        let snapshot = self.take();
        let is_current = |(at, rows): &(Instant, Vec<Row>)| {
            now - *at < REFRESH_INTERVAL && without_ages(rows).eq(without_ages(&snapshot.rows))
        };
        if !self.written.as_ref().is_some_and(is_current) {
            self.write(snapshot, now);
        }
    }

    fn write(&mut self, snapshot: Snapshot, now: Instant) {
        match files::replace(&self.path, &snapshot.to_text()) {
            Ok(()) => self.written = Some((now, snapshot.rows)),
            Err(_) if self.warned_at.is_some_and(|at| now - at < WARNING_INTERVAL) => {}
            Err(error) => {
                self.warned_at = Some(now);
                tracing::warn!(
                    "cannot write metrics.snapshot_file {:?}: {}; delivery goes on",
                    self.path,
                    Reason::new(error)
                );
            }
        }
    }
}

/// No two workers share a machine and a file, and a restart keeps both. The digest reveals neither.
fn worker_id(path: &Path) -> String {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let place = format!("{} {}", nats_sink_net::machine_name(), path.display());
    format!("w{:.12}", Sha256::of(place.as_bytes()))
}

/// Ages change all the time, in an idle worker too.
fn without_ages(rows: &[Row]) -> impl Iterator<Item = &Row> {
    let is_age = |row: &Row| Gauge::AGES.iter().any(|age| age.name() == row.metric);
    rows.iter().filter(move |row| !is_age(row))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use nats_sink_model::config::Setting;
    use nats_sink_model::metrics::Counter;

    use super::*;

    fn config(path: &Path) -> MetricsConfig {
        let text = format!(r#"{{"enabled": true, "snapshot_file": {path:?}}}"#);
        MetricsConfig::from_json(&text).unwrap()
    }

    fn idle_file(path: &Path) -> SnapshotFile {
        SnapshotFile::new(path.into(), config(path).namespace, Arc::default())
    }

    fn first_value(path: &Path) -> Option<f64> {
        Some(files::read_snapshot(path).ok()?.rows.first()?.value)
    }

    #[test]
    fn nothing_is_written_unless_metrics_are_enabled_and_a_file_is_named() {
        for text in [r#"{"enabled": true}"#, r#"{"snapshot_file": "m.json"}"#] {
            let config = MetricsConfig::from_json(text).unwrap();
            assert!(
                SnapshotWriter::start(&config, Arc::default())
                    .unwrap()
                    .is_none()
            );
        }
    }

    #[test]
    fn the_snapshot_is_written_on_a_timer_and_at_the_end() {
        let (root, metrics) = (tempfile::tempdir().unwrap(), Arc::<Metrics>::default());
        let path = root.path().join("m.json");
        let writer = SnapshotWriter::start(&config(&path), metrics.clone()).unwrap();
        let deadline = Instant::now() + Duration::from_secs(60);
        for total in [1.0, 2.0] {
            metrics.add(Counter::MessagesAcked, 1);
            while first_value(&path) != Some(total) {
                assert!(Instant::now() < deadline, "the timer never wrote {total}");
                thread::sleep(Duration::from_millis(20));
            }
        }
        metrics.add(Counter::MessagesAcked, 1);
        drop(writer.unwrap());
        assert_eq!(first_value(&path), Some(3.0));
    }

    #[test]
    fn an_idle_worker_rewrites_the_snapshot_only_to_keep_it_fresh() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("m.json");
        let mut file = idle_file(&path);
        let start = Instant::now();
        let writes = [0, 1, 4, 5, 6].map(|second| {
            file.refresh(start + Duration::from_secs(second));
            fs::remove_file(&path).is_ok()
        });
        assert_eq!(writes, [true, false, false, true, false]);
    }

    #[test]
    fn a_snapshot_that_cannot_be_written_is_retried_and_logged_once_a_minute() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("m.json");
        fs::create_dir(&path).unwrap();
        let mut file = idle_file(&path);
        let start = Instant::now();
        let at = |second| start + Duration::from_secs(second);
        let warnings = [0, 1, 59, 60, 61].map(|second| {
            file.refresh(at(second));
            file.warned_at == Some(at(second))
        });
        assert_eq!(warnings, [true, false, false, true, false]);
        fs::remove_dir(&path).unwrap();
        file.refresh(at(62));
        assert!(path.is_file());
    }
}
