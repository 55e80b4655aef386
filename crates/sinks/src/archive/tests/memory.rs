//! A store in memory, in which the test says when each operation happens and how it ends.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Poll;

use bytes::Bytes;
use futures_util::TryStreamExt;
use nats_sink_model::sink::{WriteError, async_trait};

use crate::archive::store::{Claim, Content, Store};

type Objects = BTreeMap<String, Bytes>;
type Effect = Box<dyn Fn(&mut Objects) + Send>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Works,
    Fails,
    /// It takes effect, and the writer is told that it failed.
    AnswerIsLost,
    /// The writer is told that it failed, and it takes effect at some later time.
    ArrivesLate,
    /// The writer gets the answer to a repeat of it.
    IsSentTwice,
}

#[derive(Default)]
pub struct World {
    pub objects: Objects,
    pub late: Vec<Effect>,
    /// The fate of the next operation. Without one, every operation waits.
    pub permit: Option<Fate>,
    pub operations: usize,
    pub bytes_read: usize,
}

#[derive(Clone, Default)]
pub struct MemoryStore(Arc<Mutex<World>>);

impl MemoryStore {
    pub fn world(&self) -> MutexGuard<'_, World> {
        self.0.lock().unwrap()
    }

    async fn operate<T>(
        &self,
        operation: impl Fn(&mut Objects) -> T + Send + 'static,
    ) -> Result<T, WriteError> {
        let fate = poll_fn(|context| {
            context.waker().wake_by_ref();
            self.world()
                .permit
                .take()
                .map_or(Poll::Pending, Poll::Ready)
        });
        let fate = fate.await;
        let mut world = self.world();
        world.operations += 1;
        if matches!(fate, Fate::AnswerIsLost | Fate::IsSentTwice) {
            operation(&mut world.objects);
        }
        match fate {
            Fate::Works | Fate::IsSentTwice => return Ok(operation(&mut world.objects)),
            Fate::ArrivesLate => world.late.push(Box::new(move |all| drop(operation(all)))),
            Fate::Fails | Fate::AnswerIsLost => {}
        }
        Err(WriteError::Unavailable("down".into()))
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn stage(&self, key: &str, content: &Content) -> Result<(), WriteError> {
        let content = Bytes::from(content().try_collect::<Vec<_>>().await?.concat());
        let (first, second) = (key.to_owned(), key.to_owned());
        let part = content.slice(..content.len() / 2);
        // A file grows bit by bit, but a write that failed adds nothing to a later one.
        let begin = move |all: &mut Objects| {
            all.entry(first.clone()).or_insert(part.clone());
        };
        self.operate(begin).await?;
        self.operate(move |all| drop(all.insert(second.clone(), content.clone())))
            .await
    }

    async fn claim(&self, key: &str, content: Bytes, _: &str) -> Result<Claim, WriteError> {
        let key = key.to_owned();
        self.operate(move |all| {
            if all.contains_key(&key) {
                return Claim::Lost;
            }
            all.insert(key.clone(), content.clone());
            Claim::Won
        })
        .await
    }

    async fn publish(&self, staged: &str, key: &str) -> Result<bool, WriteError> {
        // As in S3, a copy reads its source some time before it appears.
        let (Some(content), key) = (self.read(staged).await?, key.to_owned()) else {
            return Ok(false);
        };
        self.operate(move |all| drop(all.insert(key.clone(), content.clone())))
            .await?;
        Ok(true)
    }

    async fn read(&self, key: &str) -> Result<Option<Bytes>, WriteError> {
        let key = key.to_owned();
        let content = self.operate(move |all| all.get(&key).cloned()).await?;
        self.world().bytes_read += content.as_ref().map_or(0, Bytes::len);
        Ok(content)
    }

    async fn exists(&self, key: &str) -> Result<bool, WriteError> {
        let key = key.to_owned();
        self.operate(move |all| all.contains_key(&key)).await
    }

    async fn delete(&self, key: &str) -> Result<(), WriteError> {
        let key = key.to_owned();
        self.operate(move |all| drop(all.remove(&key))).await
    }

    async fn list(
        &self,
        folder: &str,
        after: &str,
        limit: usize,
    ) -> Result<Vec<String>, WriteError> {
        let (folder, after) = (folder.to_owned(), after.to_owned());
        self.operate(move |all| {
            let keys = all.range(folder.clone()..).map(|(key, _)| key);
            let inside = keys.take_while(|key| key.starts_with(&folder));
            let wanted = inside.filter(|key| **key > after).take(limit);
            wanted.cloned().collect()
        })
        .await
    }
}
