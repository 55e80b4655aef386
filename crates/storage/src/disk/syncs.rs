//! Syncs many files side by side, so that the device can serve them with a few cache flushes.

use std::fs::File;
use std::iter::Enumerate;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::{io, mem, vec};

use rustix::io::Errno;

/// They spend their time waiting for the device, so the number of cores does not matter.
const MOST_THREADS: usize = 16;

/// Holds the system calls as values, so that tests can watch them and make them fail.
#[derive(Clone, Copy)]
pub(super) struct Syncer {
    pub file: fn(&File) -> io::Result<()>,
    pub directory: fn(&File) -> io::Result<()>,
}

impl Default for Syncer {
    fn default() -> Self {
        Self {
            file: File::sync_data,
            directory: sync_directory,
        }
    }
}

impl Syncer {
    pub fn files(self, files: Vec<Arc<File>>) -> Vec<io::Result<()>> {
        if files.len() > 1 {
            files.iter().for_each(|file| start_write_back(file));
        }
        self.started_files(files)
    }

    /// For files whose write-back is under way.
    pub fn started_files(self, files: Vec<Arc<File>>) -> Vec<io::Result<()>> {
        side_by_side(files, self.file)
    }

    pub fn directories(self, directories: Vec<Arc<File>>) -> Vec<io::Result<()>> {
        side_by_side(directories, self.directory)
    }
}

fn sync_directory(directory: &File) -> io::Result<()> {
    match directory.sync_all() {
        // Some network and FUSE file systems have no such operation.
        Err(cause)
            if matches!(
                Errno::from_io_error(&cause),
                Some(Errno::INVAL | Errno::NOTSUP)
            ) =>
        {
            Ok(())
        }
        synced => synced,
    }
}

/// Gives every file its blocks before the first sync, which then writes their inodes together.
/// Only a hint: the sync that follows reports any fault.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub(super) fn start_write_back(file: &File) {
    use std::os::fd::AsRawFd;
    // SAFETY: the call takes no pointer, and `file` keeps the descriptor open.
    unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
}

#[cfg(not(target_os = "linux"))]
pub(super) fn start_write_back(_: &File) {}

/// The calling thread works too, so a single file is handed to no other.
fn side_by_side(files: Vec<Arc<File>>, sync: fn(&File) -> io::Result<()>) -> Vec<io::Result<()>> {
    let count = files.len();
    let shared = Arc::new(Shared {
        progress: Mutex::new(Progress {
            waiting: files.into_iter().enumerate(),
            results: Vec::with_capacity(count),
        }),
        all_done: Condvar::new(),
        count,
        sync,
    });
    for _ in 1..count.min(MOST_THREADS) {
        let shared = Arc::clone(&shared);
        tokio::task::spawn_blocking(move || shared.work());
    }
    shared.work();
    let is_busy = |progress: &mut Progress| progress.results.len() < count;
    let done = shared.all_done.wait_while(shared.lock(), is_busy);
    let mut results = mem::take(&mut done.unwrap_or_else(PoisonError::into_inner).results);
    results.sort_unstable_by_key(|(position, _)| *position);
    results.into_iter().map(|(_, result)| result).collect()
}

struct Shared {
    progress: Mutex<Progress>,
    all_done: Condvar,
    count: usize,
    sync: fn(&File) -> io::Result<()>,
}

struct Progress {
    waiting: Enumerate<vec::IntoIter<Arc<File>>>,
    results: Vec<(usize, io::Result<()>)>,
}

impl Shared {
    fn work(&self) {
        let mut progress = self.lock();
        while let Some((position, file)) = progress.waiting.next() {
            drop(progress);
            let result = (self.sync)(&file);
            drop(file);
            progress = self.lock();
            progress.results.push((position, result));
            if progress.results.len() == self.count {
                self.all_done.notify_one();
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
