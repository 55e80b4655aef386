//! An archive on a file system, where a hard link is the atomic step.

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::StreamExt;
use nats_sink_model::sink::{CheckOutcome, WriteError, async_trait};
use nats_sink_storage::disk::{DiskError, Linked, Modes, Tree};
use tokio::runtime::Handle;

use super::{Claim, Content, Store};
use crate::archive::partition::without_values;
use crate::archive::thread::on_own_thread;

pub(in crate::archive) struct FolderStore {
    tree: Arc<Tree>,
    /// As errors spell it.
    root: String,
}

impl FolderStore {
    pub fn new(root: PathBuf, modes: Modes) -> Self {
        Self {
            root: root.display().to_string(),
            tree: Arc::new(Tree::new(root, modes)),
        }
    }

    fn failure(&self, mut error: DiskError) -> WriteError {
        let around_root = error.reason.as_str().split(&self.root).map(without_values);
        let shown = Vec::from_iter(around_root).join(&self.root);
        error.reason = shown.into();
        error.into()
    }

    async fn blocking<T: Send + 'static, const KEYS: usize>(
        &self,
        keys: [&str; KEYS],
        work: impl FnOnce(&Tree, [String; KEYS]) -> Result<T, DiskError> + Send + 'static,
    ) -> Result<T, WriteError> {
        let (tree, keys) = (Arc::clone(&self.tree), keys.map(str::to_owned));
        let ended = tokio::task::spawn_blocking(move || work(&tree, keys)).await;
        let result = ended.map_err(|cause| WriteError::Unavailable(cause.to_string().into()))?;
        result.map_err(|error| self.failure(error))
    }
}

#[async_trait]
impl Store for FolderStore {
    async fn stage(&self, key: &str, content: &Content) -> Result<(), WriteError> {
        let (mut chunks, runtime) = (content(), Handle::current());
        let (tree, key) = (Arc::clone(&self.tree), key.to_owned());
        let written = on_own_thread(move || {
            let mut outcome = Ok(());
            let next = || runtime.block_on(chunks.next());
            let good = std::iter::from_fn(next)
                .map_while(|chunk| chunk.map_err(|error| outcome = Err(error)).ok());
            tree.write_chunks(&key, good)?;
            Ok(outcome)
        });
        let ended = written.await;
        let result = ended.map_err(|cause| WriteError::Unavailable(cause.to_string().into()))?;
        result.map_err(|error| self.failure(error))?
    }

    async fn claim(&self, key: &str, content: Bytes, scratch: &str) -> Result<Claim, WriteError> {
        self.blocking([key, scratch], move |tree, [key, scratch]| {
            let written = tree.write(&scratch, &content);
            let linked = written.and_then(|()| tree.link(&scratch, &key));
            let claim = match linked {
                Ok(Linked::Now) => tree.sync(&key).map(|()| Claim::Won),
                Ok(Linked::NameIsTaken | Linked::SourceIsGone) => Ok(Claim::Lost),
                Err(error) if tree.exists(&key) == Ok(false) => Ok(Claim::Refused(error.into())),
                Err(error) => Err(error),
            };
            // If this fails, a later commit removes it.
            let _ = tree.remove(&scratch);
            claim
        })
        .await
    }

    async fn secure(&self, key: &str) -> Result<(), WriteError> {
        self.blocking([key], |tree, [key]| tree.sync(&key)).await
    }

    async fn publish(&self, staged: &str, key: &str) -> Result<bool, WriteError> {
        self.blocking([staged, key], |tree, [staged, key]| {
            match tree.link(&staged, &key)? {
                Linked::Now | Linked::NameIsTaken => tree.sync(&key).map(|()| true),
                Linked::SourceIsGone => Ok(false),
            }
        })
        .await
    }

    async fn check_read_only(&self) -> Result<CheckOutcome, WriteError> {
        self.blocking([], |tree, []| tree.check_read_only()).await
    }

    async fn folds_case(&self) -> Result<bool, WriteError> {
        Ok(self.exists("_COMMITS").await? || self.exists("_STAGING").await?)
    }

    async fn read(&self, key: &str) -> Result<Option<Bytes>, WriteError> {
        let content = self.blocking([key], |tree, [key]| tree.read(&key)).await?;
        Ok(content.map(Bytes::from))
    }

    #[cfg(feature = "iceberg")]
    async fn read_end(&self, key: &str, bytes: usize) -> Result<Option<(Bytes, u64)>, WriteError> {
        let end = self.blocking([key], move |tree, [key]| tree.read_end(&key, bytes));
        Ok(end.await?.map(|(end, size)| (end.into(), size)))
    }

    async fn exists(&self, key: &str) -> Result<bool, WriteError> {
        self.blocking([key], |tree, [key]| tree.exists(&key)).await
    }

    async fn delete(&self, key: &str) -> Result<(), WriteError> {
        self.blocking([key], |tree, [key]| tree.remove(&key)).await
    }

    async fn list(
        &self,
        folder: &str,
        after: &str,
        limit: usize,
    ) -> Result<Vec<String>, WriteError> {
        self.blocking([folder, after], move |tree, [folder, after]| {
            tree.list(&folder, &after, limit)
        })
        .await
    }
}

#[cfg(all(test, feature = "iceberg"))]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_the_end_of_a_file_is_read() {
        let folder = tempfile::TempDir::new().unwrap();
        std::fs::write(folder.path().join("file"), "0123456789").unwrap();
        let store = FolderStore::new(folder.path().into(), Modes::PRIVATE);
        for (bytes, end) in [(3, "789"), (11, "0123456789")] {
            let found = store.read_end("file", bytes).await.unwrap();
            assert_eq!(found, Some((Bytes::from(end), 10)));
        }
        assert_eq!(store.read_end("absent", 3).await.unwrap(), None);
    }
}
