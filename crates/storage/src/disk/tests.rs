use std::cell::RefCell;
use std::fs;
use std::io::Read;
use std::os::unix::fs::symlink;
use std::path::Path;

use parking_lot::Mutex;
use tempfile::TempDir;

use super::folder::Inode;
use super::*;

/// Its content, which is all that identifies it, and its usual name.
struct Note(String, String);

impl NewFile for Note {
    type Kept = ();

    fn folder(&self) -> &str {
        "a/b"
    }

    fn name(&self, choice: usize) -> String {
        format!("{}.{choice}", self.1)
    }

    fn content(&self) -> io::Result<Vec<u8>> {
        Ok(self.0.clone().into_bytes())
    }

    fn judge(&self, mut existing: &File) -> io::Result<ExistingFile<()>> {
        let mut text = String::new();
        existing.read_to_string(&mut text)?;
        Ok(if text == self.0 {
            ExistingFile::Keep(())
        } else {
            ExistingFile::Unrelated
        })
    }
}

fn note(text: &str) -> Note {
    Note(text.into(), "note".into())
}

pub(super) fn options(root: &Path) -> StoreOptions {
    StoreOptions {
        root: root.into(),
        create_root: true,
        fsync: true,
        modes: Modes::PRIVATE,
        depth: 2,
    }
}

pub(super) fn store_at(root: &Path, syncer: Syncer) -> Arc<Store> {
    let mut store = Store::new(options(root));
    store.syncer = Some(syncer);
    Arc::new(store)
}

fn store(scratch: &TempDir, syncer: Syncer) -> Arc<Store> {
    store_at(&scratch.path().join("root"), syncer)
}

pub(super) fn on_file_sync(file: fn(&File) -> io::Result<()>) -> Syncer {
    let real = Syncer::default();
    Syncer { file, ..real }
}

pub(super) fn on_directory_sync(directory: fn(&File) -> io::Result<()>) -> Syncer {
    let real = Syncer::default();
    Syncer { directory, ..real }
}

fn folder(scratch: &TempDir) -> PathBuf {
    scratch.path().join("root/a/b")
}

fn names(folder: &Path) -> Vec<String> {
    let name = |entry: io::Result<fs::DirEntry>| entry.unwrap().file_name().into_string().unwrap();
    let mut names: Vec<_> = fs::read_dir(folder).unwrap().map(name).collect();
    names.sort();
    names
}

pub(super) fn fail(_: &File) -> io::Result<()> {
    Err(rustix::io::Errno::IO.into())
}

thread_local! {
    /// For hooks on the sync of a single file, which runs on the calling thread.
    static WATCHED: RefCell<PathBuf> = RefCell::default();
}

#[tokio::test]
async fn a_file_whose_sync_failed_is_never_seen() {
    let scratch = tempfile::tempdir().unwrap();
    let store = store(&scratch, on_file_sync(fail));
    let placements = store.place(vec![note("1"), note("2")]).await.unwrap();
    assert!(placements.iter().all(Result::is_err), "{placements:?}");
    assert_eq!(names(&folder(&scratch)), [""; 0]);
    assert!(store.check().await.is_err());
}

#[tokio::test]
async fn neither_a_new_file_nor_a_found_one_counts_unless_every_sync_worked() {
    let scratch = tempfile::tempdir().unwrap();
    let place = async |syncer| {
        let placed = store(&scratch, syncer).place(vec![note("1")]).await;
        placed.unwrap().remove(0)
    };
    assert!(place(on_directory_sync(fail)).await.is_err());
    assert_eq!(names(&folder(&scratch)), ["note.0"]);
    assert!(place(on_directory_sync(fail)).await.is_err());
    assert!(place(on_file_sync(fail)).await.is_err());
    assert_eq!(place(Syncer::default()).await, Ok(Placed::Kept(())));
}

#[tokio::test]
async fn parents_are_synced_once_whoever_made_them() {
    static SYNCED: Mutex<Vec<Inode>> = Mutex::new(Vec::new());
    fn record(directory: &File) -> io::Result<()> {
        SYNCED.lock().push(Inode::from(&directory.metadata()?));
        Ok(())
    }
    let scratch = tempfile::tempdir().unwrap();
    fs::create_dir_all(folder(&scratch)).unwrap();
    let store = store(&scratch, on_directory_sync(record));
    store.place(vec![note("1")]).await.unwrap();
    store.place(vec![note("2")]).await.unwrap();
    let times_synced = |path: &Path| {
        let inode = Inode::from(&path.metadata().unwrap());
        SYNCED.lock().iter().filter(|seen| **seen == inode).count()
    };
    let counts: Vec<_> = folder(&scratch)
        .ancestors()
        .take(4)
        .map(times_synced)
        .collect();
    assert_eq!(counts, [2, 1, 1, 1]);
}

#[tokio::test]
async fn a_file_is_synced_before_it_has_its_name() {
    fn look(_: &File) -> io::Result<()> {
        let names = WATCHED.with_borrow(|folder| names(folder));
        assert!(names.len() == 1 && names[0].ends_with(".tmp"), "{names:?}");
        Ok(())
    }
    let scratch = tempfile::tempdir().unwrap();
    WATCHED.set(folder(&scratch));
    let store = store(&scratch, on_file_sync(look));
    assert_eq!(
        Group::commit(&store, &[note("1")]),
        [Ok(Placed::Written { choice: 0 })]
    );
    assert_eq!(names(&folder(&scratch)), ["note.0"]);
}

#[tokio::test]
async fn a_directory_that_is_collected_during_the_write_fails_it() {
    fn collect(_: &File) -> io::Result<()> {
        WATCHED.with_borrow(|folder| fs::rename(folder, folder.with_file_name("collected")))
    }
    let scratch = tempfile::tempdir().unwrap();
    WATCHED.set(folder(&scratch));
    let store = store(&scratch, on_file_sync(collect));
    let error = Group::commit(&store, &[note("1")]).remove(0).unwrap_err();
    assert!(
        error.reason.as_str().contains("moved or deleted"),
        "{error:?}"
    );
}

#[tokio::test]
async fn what_is_not_a_plain_file_is_left_alone() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = folder(&scratch);
    fs::create_dir_all(folder.join("note.0")).unwrap();
    fs::write(folder.join("target"), "1").unwrap();
    symlink("target", folder.join("note.1")).unwrap();
    let store = store(&scratch, Syncer::default());
    let placements = store.place(vec![note("1")]).await.unwrap();
    assert_eq!(placements, [Ok(Placed::Written { choice: 2 })]);
}

#[tokio::test]
async fn a_group_holds_a_bounded_number_of_files_open() {
    let scratch = tempfile::tempdir().unwrap();
    let notes: Vec<_> = (0..1000).map(|n| Note("1".into(), n.to_string())).collect();
    let taken = Group::commit(&store(&scratch, Syncer::default()), &notes).len();
    assert!((100..=128).contains(&taken), "{taken}");
}

#[tokio::test]
async fn each_file_of_several_groups_gets_its_own_content_though_some_are_there_already() {
    let scratch = tempfile::tempdir().unwrap();
    let store = store(&scratch, Syncer::default());
    for step in [7, 1] {
        let notes = (0..300)
            .step_by(step)
            .map(|n| Note(n.to_string(), n.to_string()));
        store.place(notes.collect()).await.unwrap();
    }
    for n in 0..300 {
        let content = fs::read_to_string(folder(&scratch).join(format!("{n}.0")));
        assert_eq!(content.unwrap(), n.to_string());
    }
    assert_eq!(names(&folder(&scratch)).len(), 300);
}

#[tokio::test]
async fn two_workers_that_want_the_same_names_lose_nothing() {
    const NAMES: usize = 200;
    let scratch = tempfile::tempdir().unwrap();
    fs::create_dir_all(folder(&scratch)).unwrap();
    for n in (0..NAMES).step_by(2) {
        fs::write(folder(&scratch).join(format!("{n}.0")), "").unwrap();
    }
    let work = async |text: &str| {
        let notes = (0..NAMES)
            .map(|n| Note(text.into(), n.to_string()))
            .collect();
        let placements = store(&scratch, Syncer::default()).place(notes).await;
        assert!(placements.unwrap().iter().all(Result::is_ok));
    };
    tokio::join!(work("x"), work("y"));
    for n in 0..NAMES {
        let read =
            |choice| fs::read_to_string(folder(&scratch).join(format!("{n}.{choice}"))).unwrap();
        assert!(["xy", "yx"].contains(&(read(0) + &read(1)).as_str()));
    }
    assert_eq!(names(&folder(&scratch)).len(), 2 * NAMES);
}
