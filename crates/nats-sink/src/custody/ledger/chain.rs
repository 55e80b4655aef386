//! Appends to one chain, which this process alone has locked.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nats_sink_model::config::FilePermissions;
use nats_sink_model::record::Timestamp;
use tracing::warn;

use super::entry::{Head, LedgerEntry, Line, Note, SCHEMA};
use super::files::{EXTENSION, chain_files, name_of};
use crate::custody::keys::SigningKey;

/// Bounds the line that a reader must hold.
const MOST_NOTES_IN_AN_ENTRY: usize = 10_000;
const SEARCH_BYTES: u64 = 64 << 10;

pub(super) struct Chain<'a> {
    key: &'a SigningKey,
    path: PathBuf,
    file: File,
    head: Option<Head>,
}

impl<'a> Chain<'a> {
    /// Goes on with a chain of this key that no worker holds, or else starts one.
    pub fn open(
        directory: &Path,
        permissions: &FilePermissions,
        key: &'a SigningKey,
    ) -> io::Result<Self> {
        let directory = std::path::absolute(directory)?;
        let new_folders = directory.ancestors().take_while(|it| !it.exists()).count();
        fs::create_dir_all(&directory)?;
        if new_folders > 0 {
            fs::set_permissions(
                &directory,
                Permissions::from_mode(permissions.folder_mode()),
            )?;
        }
        let mut idle = chain_files(&directory)?.into_iter();
        let chain = match idle.find_map(|path| Self::resume(path, key).ok().flatten()) {
            Some(chain) => chain,
            None => Self::start(&directory, key)?,
        };
        // A chain of another user, or a file system without modes, must not stop the ledger.
        let mode = Permissions::from_mode(permissions.file_mode());
        if let Err(cause) = chain.file.set_permissions(mode) {
            warn!(
                "cannot apply file_permissions to {}: {cause}",
                chain.path.display()
            );
        }
        for folder in directory.ancestors().take(new_folders + 1) {
            File::open(folder)?.sync_all()?;
        }
        Ok(chain)
    }

    fn start(directory: &Path, key: &'a SigningKey) -> io::Result<Self> {
        loop {
            let mut name = [0; 8];
            aws_lc_rs::rand::fill(&mut name).map_err(|_| io::Error::other("no random bytes"))?;
            let path = directory.join(hex::encode(name)).with_extension(EXTENSION);
            let file = File::options()
                .append(true)
                .create_new(true)
                .mode(0o600)
                .open(&path)?;
            // Another worker may have taken it meanwhile. With no locks at all, none ever will.
            let is_taken = matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock));
            if !is_taken && file.metadata()?.len() == 0 {
                return Ok(Self {
                    key,
                    path,
                    file,
                    head: None,
                });
            }
        }
    }

    fn resume(path: PathBuf, key: &'a SigningKey) -> io::Result<Option<Self>> {
        let file = File::options().read(true).append(true).open(&path)?;
        file.try_lock().map_err(io::Error::from)?;
        let length = file.metadata()?.len();
        let end = line_start(&file, length)?;
        let mut head = None;
        if end > 0 {
            let start = line_start(&file, end - 1)?;
            let mut text = vec![0; (end - start) as usize];
            file.read_exact_at(&mut text, start)?;
            let last = Line::parse(&text).filter(|line| line.is_signed_by(&key.public()));
            head = last.map(|line| line.head());
            if head
                .as_ref()
                .is_none_or(|head| head.chain != name_of(&path))
            {
                return Ok(None);
            }
        }
        if end < length {
            // It was never synced whole, so none of its messages was acknowledged.
            warn!("dropping the unfinished last entry of {}", path.display());
            file.set_len(end)?;
        }
        Ok(Some(Self {
            key,
            path,
            file,
            head,
        }))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The notes are durable once this succeeds. After an error the chain must not be used.
    pub fn append(&mut self, notes: impl Iterator<Item = Note>) -> io::Result<()> {
        let mut notes = notes.peekable();
        while notes.peek().is_some() {
            let (chain, head) = (name_of(&self.path), self.head.as_ref());
            let number = head.map_or(1, |head| head.number + 1);
            let entry = LedgerEntry {
                schema: SCHEMA.into(),
                chain: chain.clone(),
                number,
                previous: head.map(|head| head.hash),
                written_at: Timestamp::now().to_string(),
                messages: notes.by_ref().take(MOST_NOTES_IN_AN_ENTRY).collect(),
            };
            let (hash, line) = entry.sign(self.key)?;
            self.file.write_all(line.as_bytes())?;
            self.head = Some(Head {
                chain,
                number,
                hash,
            });
        }
        self.file.sync_data()?;
        match self.file.metadata()?.nlink() {
            0 => Err(io::Error::other("the file was deleted or replaced")),
            _ => Ok(()),
        }
    }
}

/// The offset after the last newline before `end`, or 0.
fn line_start(file: &File, mut end: u64) -> io::Result<u64> {
    while end > 0 {
        let start = end.saturating_sub(SEARCH_BYTES);
        let mut piece = vec![0; (end - start) as usize];
        file.read_exact_at(&mut piece, start)?;
        if let Some(at) = piece.iter().rposition(|byte| *byte == b'\n') {
            return Ok(start + at as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}
