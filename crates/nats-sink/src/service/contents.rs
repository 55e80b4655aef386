//! What some files hold, as digests. Times and inodes say nothing where links are swapped.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use nats_sink_model::record::Sha256;
use zeroize::Zeroizing;

/// Far more than a config, a key or a schema holds.
const MOST_BYTES: u64 = 16 << 20;

/// A file that cannot be read has no digest.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Contents(BTreeMap<PathBuf, Option<Sha256>>);

impl Contents {
    pub fn of<'a>(files: impl IntoIterator<Item = &'a PathBuf>) -> Self {
        let digests = files.into_iter().map(|path| (path.clone(), digest(path)));
        Self(digests.collect())
    }
}

fn digest(path: &Path) -> Option<Sha256> {
    // Opening a pipe would wait for a writer.
    let size = path.metadata().ok().filter(|it| it.is_file())?.len();
    let mut bytes = Zeroizing::new(Vec::with_capacity(size.min(MOST_BYTES) as usize));
    let mut file = File::open(path).ok()?.take(MOST_BYTES);
    file.read_to_end(&mut bytes).ok()?;
    Some(Sha256::of(&bytes))
}
