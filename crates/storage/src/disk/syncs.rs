//! Syncs many files side by side, so that the device can serve them with a few cache flushes.

use std::fs::File;
use std::io;
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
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
    let synced = directory.sync_all();
    match synced.as_ref().err().and_then(Errno::from_io_error) {
        // Some network and FUSE file systems have no such operation.
        Some(Errno::INVAL | Errno::NOTSUP) => Ok(()),
        _ => synced,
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
    let waiting = Arc::new(Mutex::new(files.into_iter().enumerate()));
    let next = move || waiting.lock().next();
    let (sender, receiver) = mpsc::channel();
    let work = move || {
        while let Some((position, file)) = next() {
            let result = sync(&file);
            drop(file);
            // The receiver lives until it has every result.
            drop(sender.send((position, result)));
        }
    };
    for _ in 1..count.min(MOST_THREADS) {
        tokio::task::spawn_blocking(work.clone());
    }
    work();
    let receive = |_| receiver.recv().expect("`work` still holds a sender");
    let mut results: Vec<(usize, io::Result<()>)> = (0..count).map(receive).collect();
    results.sort_unstable_by_key(|(position, _)| *position);
    results.into_iter().map(|(_, result)| result).collect()
}
