//! Encodes and writes files on a second thread, while the first is creating later ones.
//!
//! Creating cannot be shared out, because the kernel lets one thread at a time into a directory.

use std::fs::File;
use std::io::{self, Write};
use std::sync::{Arc, mpsc};
use std::{mem, panic, thread};

use super::NewFile;
use super::syncs::start_write_back;

/// Handed over together, so that the threads seldom wake each other.
const AT_A_TIME: usize = 8;

/// Takes an entry and the new file for it.
pub(super) type Fill<'f, 'e, E> = dyn FnMut(&'e E, Arc<File>) + 'f;

/// Fills each file that `create` hands over, in order, and returns a result for each.
pub(super) fn alongside<'e, E: NewFile>(
    most_files: usize,
    will_sync: bool,
    create: impl FnOnce(&mut Fill<'_, 'e, E>),
) -> Vec<io::Result<()>> {
    let (sender, parts) = mpsc::channel::<Vec<(&E, Arc<File>)>>();
    let is_group = will_sync && most_files > 1;
    let write = move |(entry, file): (&E, Arc<File>)| fill(entry, &file, is_group);
    thread::scope(|threads| {
        let write_all = move || Vec::from_iter(parts.into_iter().flatten().map(write));
        let spawn = || thread::Builder::new().spawn_scoped(threads, write_all).ok();
        let Some(writer) = (most_files > AT_A_TIME).then(spawn).flatten() else {
            let mut results = Vec::new();
            create(&mut |entry, file| results.push(write((entry, file))));
            return results;
        };
        // A send fails only after a panic of the writer, which the join passes on.
        let mut part = Vec::new();
        create(&mut |entry, file| {
            part.push((entry, file));
            if part.len() == AT_A_TIME {
                drop(sender.send(mem::take(&mut part)));
            }
        });
        drop(sender.send(part));
        drop(sender);
        writer
            .join()
            .unwrap_or_else(|cause| panic::resume_unwind(cause))
    })
}

fn fill(entry: &impl NewFile, mut file: &File, writes_back: bool) -> io::Result<()> {
    let content = entry.content()?;
    entry.admit(content.len())?;
    file.write_all(&content)?;
    if writes_back {
        start_write_back(file);
    }
    Ok(())
}
