//! A file that is staged while its rows are still coming.

use std::sync::{Arc, mpsc};

use futures_util::{StreamExt, stream};
use nats_sink_model::record::{Record, Timestamp};
use nats_sink_model::sink::WriteError;
use nats_sink_storage::token::token;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tracing::Instrument;

use super::staged::must_be_rewritten;
use crate::archive::format::{self, ArchiveRows};
use crate::archive::index::{Digest, Identity, Listing};
use crate::archive::log::{self, Log};
use crate::archive::partition::Folder;
use crate::archive::sorter::Row;
use crate::archive::source::Contents;
use crate::archive::store::Content;

/// Some rows, and the way to say that they are encoded.
type Piece = (Vec<(Arc<Record>, Row)>, oneshot::Sender<()>);

/// What all the rows of a file share.
#[derive(PartialEq, Eq)]
pub(super) struct FileKey {
    folder: Folder,
    stream: Arc<str>,
    headers_only: bool,
}

impl FileKey {
    pub fn of(folder: &Folder, record: &Record) -> Self {
        Self {
            folder: folder.clone(),
            stream: Arc::clone(&record.origin.stream),
            headers_only: Identity::of(record).headers_only,
        }
    }
}

pub(super) struct OpenFile {
    pub key: FileKey,
    encoder: Arc<ArchiveRows>,
    token: String,
    staged: String,
    /// The file ends when this is dropped.
    pieces: mpsc::Sender<Piece>,
    /// `None` once it has failed.
    staging: Option<JoinHandle<Result<Digest, WriteError>>>,
    /// The time and sequence of each.
    messages: Vec<(i64, u64)>,
    rows: u64,
    payload_bytes: usize,
    most_buffered_bytes: usize,
    contents: Contents,
}

impl OpenFile {
    pub fn new(log: &Log, after_commit: u64, key: FileKey, encoder: Arc<ArchiveRows>) -> Self {
        let token = token();
        let staged = log::staging_key(after_commit, &token);
        let (pieces, receiver) = mpsc::channel();
        let content = content(Arc::clone(&encoder), receiver);
        let most_buffered_bytes = encoder.kind.buffer_bytes() + log.store.buffer_bytes();
        let (log, name) = (log.clone(), staged.clone());
        let staging = async move { log.stage(&name, content).await };
        Self {
            key,
            encoder,
            token,
            staged,
            pieces,
            staging: Some(tokio::spawn(staging.in_current_span())),
            messages: Vec::new(),
            rows: 0,
            payload_bytes: 0,
            most_buffered_bytes,
            contents: Contents::default(),
        }
    }

    pub fn has_columns_of(&self, encoder: &ArchiveRows) -> bool {
        self.encoder.table.columns == encoder.table.columns
    }

    /// An estimate, which takes its rows to be as large as their payloads.
    pub fn buffered_bytes(&self) -> usize {
        self.payload_bytes.min(self.most_buffered_bytes)
    }

    /// Returns once the rows are encoded, and their records let go.
    pub async fn add(&mut self, rows: Vec<(Arc<Record>, Row)>) -> Result<(), WriteError> {
        self.rows += rows.len() as u64;
        for (record, _) in &rows {
            let message = super::order_of(record);
            self.payload_bytes += record.payload().len();
            if self.messages.last() != Some(&message) {
                self.messages.push(message);
                self.contents.add(record);
            }
        }
        let (done, encoded) = oneshot::channel();
        drop(self.pieces.send((rows, done)));
        if encoded.await.is_ok() {
            return Ok(());
        }
        let ended = ended(self.staging.take()).await;
        Err(ended.err().unwrap_or_else(broken_off))
    }

    pub async fn finish(self) -> Result<Listing, WriteError> {
        drop(self.pieces);
        let digest = ended(self.staging).await?;
        let (key, first) = (self.key, self.messages[0].1);
        let messages = self.messages.iter().map(|&(time_ns, sequence)| Identity {
            time_ns,
            sequence,
            stream: &key.stream,
            headers_only: key.headers_only,
        });
        let path = key.folder.file(first, &self.token, self.encoder.kind);
        let mut listing = Listing::new(path, self.staged, messages).expect("a file has a message");
        listing.describe(self.rows, &digest);
        listing.partition = key.folder.values;
        listing.contents = Some(self.contents.finished());
        Ok(listing)
    }
}

async fn ended(
    staging: Option<JoinHandle<Result<Digest, WriteError>>>,
) -> Result<Digest, WriteError> {
    let ended = staging.ok_or_else(broken_off)?.await;
    ended.map_err(|_| broken_off())?
}

fn broken_off() -> WriteError {
    WriteError::Unavailable("the staging of a file broke off".into())
}

fn content(encoder: Arc<ArchiveRows>, pieces: mpsc::Receiver<Piece>) -> Arc<Content> {
    let pieces = Mutex::new(Some(pieces));
    Arc::new(move || {
        let Some(pieces) = pieces.lock().take() else {
            let error = must_be_rewritten("the store takes no file in parts");
            return stream::iter([Err(error)]).boxed();
        };
        let encoder = Arc::clone(&encoder);
        format::chunks(move |out| {
            let mut rows = Vec::<(Arc<Record>, Row)>::new().into_iter();
            let mut now = Timestamp::now();
            let mut done = None::<oneshot::Sender<()>>;
            format::encode(encoder.kind, &encoder.table, out, |out| {
                if let Some((record, row)) = rows.next() {
                    encoder.write(&record, row.index, &row.values, now, out);
                    return true;
                }
                if let Some(done) = done.take() {
                    // Nobody waits if the write was dropped.
                    let _ = done.send(());
                }
                let Ok(piece) = pieces.recv() else {
                    return false;
                };
                (rows, done, now) = (piece.0.into_iter(), Some(piece.1), Timestamp::now());
                true
            })
        })
    })
}
