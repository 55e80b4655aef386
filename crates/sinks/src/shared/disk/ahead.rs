//! Encodes files on a second thread, while the first is in the kernel creating earlier ones.

use std::sync::mpsc;
use std::{io, thread};

use super::Entry;

/// Handed over together, so that the threads seldom wake each other. Few, because they may be large.
const AT_A_TIME: usize = 8;

/// Gives `work` the content of each entry, in order.
pub(super) fn with_contents<E: Entry>(
    entries: &[E],
    work: impl FnOnce(&mut dyn Iterator<Item = io::Result<Vec<u8>>>),
) {
    let (first, later) = entries.split_at(entries.len().min(AT_A_TIME));
    thread::scope(|threads| {
        let (sender, encoded) = mpsc::sync_channel(1);
        let encode = move || {
            let mut parts = later.chunks(AT_A_TIME);
            parts.try_for_each(|part| sender.send(Vec::from_iter(part.iter().map(E::content))))
        };
        if later.is_empty() || (thread::Builder::new().spawn_scoped(threads, encode)).is_err() {
            return work(&mut entries.iter().map(E::content));
        }
        work(&mut (first.iter().map(E::content)).chain(encoded.into_iter().flatten()));
    });
}
