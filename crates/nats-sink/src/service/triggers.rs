//! Reads the configs anew at SIGHUP, and when watched files have changed and come to rest.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::Stream;
use nats_sink_model::config::ConfigErrors;
use nats_sink_model::metrics::Roster;
use tokio::signal::unix::Signal;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::contents::Contents;
use super::sources::Loads;
use super::{Definition, Sources};

/// A change counts once two looks in a row agree, so that a file is not read while it is written.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);
const REREAD_PAUSE: Duration = Duration::from_millis(100);
/// What kept a change from being applied may lie outside the files, as a missing stream does.
const RETRY_INTERVAL: Duration = Duration::from_secs(60);

pub(super) struct Reading {
    pub loads: Result<Loads, ConfigErrors>,
    /// Somebody sent a signal, and is told even if nothing has changed.
    pub is_asked_for: bool,
}

pub(super) struct Triggers {
    hangups: Signal,
    watches: bool,
    files: Files,
}

struct Files {
    sources: Arc<Sources>,
    roster: Arc<Roster>,
    /// Those that the configs lead to.
    known: BTreeSet<PathBuf>,
    /// At first it is empty, so a change during the start is not missed.
    last_read: Contents,
    read_at: Instant,
}

impl Triggers {
    pub fn new(
        sources: Sources,
        definitions: &[Arc<Definition>],
        hangups: Signal,
        watches: bool,
        roster: Arc<Roster>,
    ) -> Self {
        let files = Files {
            sources: Arc::new(sources),
            roster,
            known: definitions.iter().flat_map(|it| it.files.clone()).collect(),
            last_read: Contents::default(),
            read_at: Instant::now(),
        };
        Self {
            hangups,
            watches,
            files,
        }
    }

    pub fn into_readings(self) -> impl Stream<Item = Reading> {
        futures_util::stream::unfold(self, |mut triggers| async move {
            let reading = triggers.next().await;
            Some((reading, triggers))
        })
    }

    async fn next(&mut self) -> Reading {
        let mut is_asked_for = false;
        loop {
            let expected = if is_asked_for {
                self.files.look().await
            } else {
                tokio::select! {
                    _ = self.hangups.recv() => {
                        is_asked_for = true;
                        continue;
                    }
                    contents = self.files.changed(), if self.watches => contents,
                }
            };
            let loads = self.files.load().await;
            // Otherwise some configs may be from before a swap, and some from after it.
            if self.files.look().await == expected {
                self.files.note_read(expected, &loads);
                return Reading {
                    loads,
                    is_asked_for,
                };
            }
            sleep(REREAD_PAUSE).await;
        }
    }
}

impl Files {
    async fn look(&self) -> Contents {
        let (sources, mut files) = (self.sources.clone(), self.known.clone());
        let look = move || {
            files.extend(sources.list().unwrap_or_default().into_values());
            Contents::of(&files)
        };
        spawn_blocking(look).await.unwrap_or_default()
    }

    async fn changed(&self) -> Contents {
        let mut before = None;
        loop {
            sleep(LOOK_INTERVAL).await;
            let now = self.look().await;
            let is_retry_due =
                self.roster.has_unapplied_config() && self.read_at.elapsed() >= RETRY_INTERVAL;
            if before.as_ref() == Some(&now) && (now != self.last_read || is_retry_due) {
                return now;
            }
            before = Some(now);
        }
    }

    async fn load(&self) -> Result<Loads, ConfigErrors> {
        let sources = self.sources.clone();
        let panicked = |_| Err(ConfigErrors(vec!["reading the configs panicked".into()]));
        let loads = spawn_blocking(move || sources.load_each()).await;
        loads.unwrap_or_else(panicked)
    }

    fn note_read(&mut self, contents: Contents, loads: &Result<Loads, ConfigErrors>) {
        (self.last_read, self.read_at) = (contents, Instant::now());
        let Ok(loads) = loads else { return };
        // A config with a fault does not say which files it leads to, and one of them may mend it.
        if loads.values().all(Result::is_ok) {
            self.known.clear();
        }
        let files = loads.values().flatten().flat_map(|it| it.files.clone());
        self.known.extend(files);
    }
}
