//! A file for each message: written under a hidden name, synced in groups, and renamed.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

const GROUP: usize = 100;
const SYNCING_THREADS: usize = 8;

pub fn write(folder: &Path, content: &[u8], count: usize) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    // Short paths spare the kernel a walk for each file.
    std::env::set_current_dir(folder)?;
    let directory = File::open(".")?;
    for first in (0..count).step_by(GROUP) {
        let group = first..count.min(first + GROUP);
        let mut files = Vec::new();
        for number in group.clone() {
            let mut file = File::create_new(format!(".{number}"))?;
            file.write_all(content)?;
            files.push(file);
        }
        files.iter().for_each(start_write_back);
        crate::side_by_side(SYNCING_THREADS, |thread| {
            let mut share = files.iter().skip(thread).step_by(SYNCING_THREADS);
            share.try_for_each(File::sync_data)
        })?;
        for number in group {
            fs::rename(format!(".{number}"), format!("{number:020}.json"))?;
        }
        directory.sync_all()?;
    }
    Ok(())
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn start_write_back(file: &File) {
    use std::os::fd::AsRawFd;
    const SYNC_FILE_RANGE_WRITE: u32 = 2;
    // SAFETY: this is the C library's signature, and the call takes no pointer.
    unsafe extern "C" {
        safe fn sync_file_range(descriptor: i32, offset: i64, length: i64, flags: u32) -> i32;
    }
    sync_file_range(file.as_raw_fd(), 0, 0, SYNC_FILE_RANGE_WRITE);
}

#[cfg(not(target_os = "linux"))]
fn start_write_back(_: &File) {}
