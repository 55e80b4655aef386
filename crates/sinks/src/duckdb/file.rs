//! A DuckDB file, which as a rule is open only during a write, because it admits one process at a time.

use std::collections::BTreeMap;
use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use nats_sink_model::config::FilePermissions;
use nats_sink_model::record::Reason;
use nats_sink_model::sink::async_trait;
use nats_sink_storage::sql::{
    Blocking, Connection, Database, DbError, Fault, HeldFile, create_folders, set_mode,
};
use parking_lot::Mutex;
use tempfile::TempPath;
use tokio::sync::OwnedMutexGuard;

use super::attachment::{Attachment, Options, Spare};
use super::binding::{Error, Library};
use super::connection::DuckdbConnection;
use super::dialect::classify;
use super::library::library;
use super::row_groups::{History, NO_DICTIONARIES, RowGroups};
use super::session::{KeptSession, Session};
use super::side_files::{PRIVATE_FOLDER, SideFiles, spill_folder};

const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct DuckdbFile {
    library: &'static Library,
    path: PathBuf,
    /// Such as `512MB`. DuckDB's default is most of the machine's memory.
    pub memory_limit: Option<String>,
    /// How long a connection waits for another process to let go of the file.
    pub lock_wait: Duration,
    /// Whether to make the file and its folder if they are missing.
    pub creates: bool,
    /// For the file and the folders that it makes.
    pub permissions: FilePermissions,
    /// No text comes twice in a column of the rows that are written, as in those of `ingest`.
    pub(super) has_distinct_texts: bool,
    kept: Arc<tokio::sync::Mutex<KeptSession>>,
    spare: Arc<Spare>,
    history: Arc<History>,
    /// A join has not fitted in the memory that it was given.
    joins_need_room: Arc<AtomicBool>,
}

impl DuckdbFile {
    /// Loads DuckDB's library, and does not touch the file.
    pub fn new(path: &Path) -> Result<Self, Reason> {
        Ok(Self {
            library: library()?,
            path: std::path::absolute(path)
                .map_err(|error| format!("{}: {error}", path.display()))?,
            memory_limit: None,
            lock_wait: Duration::MAX,
            creates: true,
            permissions: FilePermissions::default(),
            has_distinct_texts: false,
            kept: Arc::default(),
            spare: Arc::default(),
            history: Arc::default(),
            joins_need_room: Arc::default(),
        })
    }

    /// One name for the file, however it is reached.
    fn real_path(&self) -> io::Result<PathBuf> {
        let path = &self.path;
        match (path.canonicalize(), path.parent(), path.file_name()) {
            (Err(error), Some(folder), Some(name))
                if self.creates && error.kind() == io::ErrorKind::NotFound =>
            {
                create_folders(folder, self.permissions.folder_mode())?;
                Ok(folder.canonicalize()?.join(name))
            }
            (found, ..) => found,
        }
    }

    /// DuckDB takes no mode and no empty file, so the file is made where no other user can open it.
    fn create(&self, path: &Path) -> Result<(), DbError> {
        let failed = |error| {
            let problem = format_args!("cannot create {}: {error}", path.display());
            DbError::misconfigured(problem)
        };
        let folder = path.parent().unwrap_or(path);
        let private = tempfile::Builder::new()
            .permissions(Permissions::from_mode(PRIVATE_FOLDER))
            .tempdir_in(folder)
            .map_err(failed)?;
        let made = private.path().join("new.duckdb");
        drop(
            self.attach(&made, path, false)
                .map_err(|error| classify(error, None))?,
        );
        set_mode(&made, self.permissions.file_mode()).map_err(failed)?;
        let made = TempPath::try_from_path(made).map_err(failed)?;
        match made.persist_noclobber(path) {
            Err(late) if late.error.kind() != io::ErrorKind::AlreadyExists => {
                Err(failed(late.error))
            }
            _ => File::open(folder)
                .and_then(|it| it.sync_all())
                .map_err(failed),
        }
    }

    fn start_session(self, path: &Path, turn: OwnedMutexGuard<()>) -> Result<Session, DbError> {
        if self.creates && !path.exists() {
            self.create(path)?;
        }
        let (instance, row_groups) = self.attach_as_it_needs(path).map_err(|error| {
            if error.0.contains("Conflicting lock") {
                let problem = format_args!("another program has {} open", path.display());
                DbError::new(Fault::Contention, problem)
            } else {
                classify(error, None)
            }
        })?;
        let failed = |error| DbError::unavailable(format_args!("{}: {error}", path.display()));
        Ok(Session {
            side_files: SideFiles::of(path).map_err(failed)?,
            instance,
            held: HeldFile::at(self.path),
            row_groups,
            joins_need_room: self.memory_limit.is_none().then_some(self.joins_need_room),
            _turn: turn,
        })
    }

    fn attach_as_it_needs(&self, path: &Path) -> Result<(Attachment, RowGroups), Error> {
        loop {
            let groups = RowGroups::of(path, self.history.clone());
            let mut instance = self.attach(path, path, groups.begins_new)?;
            groups.survey(&mut instance);
            if !groups.is_outdated() {
                return Ok((instance, groups));
            }
        }
    }

    /// `path` is the name that `file` has, or is about to get.
    fn attach(
        &self,
        file: &Path,
        path: &Path,
        begins_new_groups: bool,
    ) -> Result<Attachment, Error> {
        let options = Options {
            spill_folder: spill_folder(path),
            memory_limit: self.memory_limit.clone(),
            begins_new_groups,
        };
        let mut attachment = Attachment::of(file, self.library, options, &self.spare)?;
        if self.has_distinct_texts {
            attachment.execute(NO_DICTIONARIES)?;
        }
        Ok(attachment)
    }

    async fn open(&self) -> Result<Blocking<Session>, DbError> {
        let path = self.real_path().map_err(|error| {
            let advice = match error.kind() {
                io::ErrorKind::NotFound => "; create it, or set auto_create",
                _ => "",
            };
            let path = self.path.display();
            DbError::misconfigured(format_args!("cannot open {path}: {error}{advice}"))
        })?;
        let turn = turns_at(&path).lock_owned().await;
        let file = self.clone();
        Blocking::open(move || file.start_session(&path, turn)).await
    }
}

/// DuckDB's lock keeps out other processes only, and two sinks of ours would corrupt the file.
fn turns_at(path: &Path) -> Arc<tokio::sync::Mutex<()>> {
    static FILES: Mutex<BTreeMap<PathBuf, Arc<tokio::sync::Mutex<()>>>> =
        Mutex::new(BTreeMap::new());
    let mut files = FILES.lock();
    files.entry(path.to_owned()).or_default().clone()
}

#[async_trait]
impl Database for DuckdbFile {
    async fn connect(&self) -> Result<Box<dyn Connection>, DbError> {
        let mut kept = self.kept.clone().lock_owned().await;
        if let Some(session) = kept.take().await {
            return Ok(Box::new(DuckdbConnection::new(session, kept)));
        }
        let mut waiting_since = None;
        loop {
            match self.open().await {
                Err(error) if error.fault == Fault::Contention => {
                    let since = waiting_since.get_or_insert_with(|| {
                        tracing::warn!("{error}; waiting for it to close the file");
                        Instant::now()
                    });
                    if since.elapsed() >= self.lock_wait {
                        return Err(error);
                    }
                    tokio::time::sleep(LOCK_POLL_INTERVAL).await;
                }
                opened => return Ok(Box::new(DuckdbConnection::new(opened?, kept))),
            }
        }
    }

    fn file_to_create(&self) -> Option<&Path> {
        self.creates.then_some(self.path.as_path())
    }

    fn is_embedded(&self) -> bool {
        true
    }

    fn keeps_connections(&self) -> bool {
        false
    }

    async fn stay_open(&self, stays: bool) {
        let mut kept = self.kept.lock().await;
        kept.stays_open = stays;
        if let Some(session) = kept.session.take_if(|_| !stays) {
            session.close().await;
        }
        // A session without rows moves the log's into the file, which is then whole by itself.
        if !stays
            && self.history.has_left_log.swap(false, Relaxed)
            && self.path.exists()
            && let Ok(session) = self.open().await
        {
            session.close().await;
        }
    }
}
