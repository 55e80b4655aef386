//! Reads the messages in a task of its own, a little ahead of whoever takes them.

use std::collections::VecDeque;

use nats_sink_model::record::{Reason, Record};
use nats_sink_model::sink::async_trait;
use nats_sink_storage::archive::Messages;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::contents::Share;
use super::files::OpenFiles;
use super::listed::Listed;
use super::order::StreamOrder;

/// How far it looks for the files that will be needed next.
const MESSAGES_AHEAD: usize = 1024;
const BATCH_BYTES: usize = 1 << 20;

/// An empty batch is the end, so a task that dies cannot pass for one that has finished.
type Batch = Result<Vec<Record>, Reason>;

pub(super) struct Reading {
    batches: mpsc::Receiver<Batch>,
    batch: std::vec::IntoIter<Record>,
    end: Option<Result<(), Reason>>,
    task: JoinHandle<()>,
}

pub(super) struct Reader {
    pub order: StreamOrder,
    pub files: OpenFiles,
    pub accepts_incomplete: bool,
    /// How many entries the plan found to be gone.
    pub expired_commits: u64,
}

impl Reader {
    pub fn start(mut self) -> Reading {
        let (sender, batches) = mpsc::channel(2);
        let task = tokio::spawn(async move {
            let mut batch = Vec::new();
            let end = self.read(&mut batch, &sender).await;
            if !batch.is_empty() {
                drop(sender.send(Ok(batch)).await);
            }
            drop(sender.send(end.map(|()| Vec::new())).await);
        });
        Reading {
            batches,
            batch: Vec::new().into_iter(),
            end: None,
            task,
        }
    }

    async fn read(
        &mut self,
        batch: &mut Vec<Record>,
        sender: &mpsc::Sender<Batch>,
    ) -> Result<(), Reason> {
        let (mut ahead, mut bytes, mut end) = (VecDeque::new(), 0, None);
        loop {
            while ahead.len() < MESSAGES_AHEAD && end.is_none() {
                match self.next_listed().await {
                    Ok(Some(message)) => ahead.push_back(message),
                    other => end = Some(other.map(drop)),
                }
            }
            let Some(message) = ahead.pop_front() else {
                return end.unwrap_or(Ok(()));
            };
            if let Some(record) = self.files.take(&message, &ahead).await? {
                bytes += record.weight_bytes();
                batch.push(record);
            }
            if bytes >= BATCH_BYTES {
                drop(sender.send(Ok(std::mem::take(batch))).await);
                bytes = 0;
            }
        }
    }

    /// The archive may have lost something since the plan, so that is checked again.
    async fn next_listed(&mut self) -> Result<Option<Listed>, Reason> {
        loop {
            let next = self.order.next().await?;
            if self.order.merge.expired.commits > self.expired_commits && !self.accepts_incomplete {
                return Err("entries of the log expired while the archive was read".into());
            }
            let Some(message) = next else {
                return Ok(None);
            };
            match message.lack {
                _ if message.share == Share::None => {}
                None => return Ok(Some(message)),
                Some(lack) if lack.can_be_accepted() && self.accepts_incomplete => {}
                Some(lack) => {
                    let (sequence, path) = (message.sequence, message.file.shown_path());
                    let why = lack.explanation();
                    return Err(
                        format!("messages {why}, from sequence {sequence} in {path}").into(),
                    );
                }
            }
        }
    }
}

#[async_trait]
impl Messages for Reading {
    async fn next(&mut self) -> Result<Option<Record>, Reason> {
        loop {
            if let Some(record) = self.batch.next() {
                return Ok(Some(record));
            }
            if let Some(end) = &self.end {
                return end.clone().map(|()| None);
            }
            match self.batches.recv().await {
                Some(Ok(batch)) if !batch.is_empty() => self.batch = batch.into_iter(),
                Some(end) => self.end = Some(end.map(drop)),
                None => self.end = Some(Err("the archive's reader has stopped".into())),
            }
        }
    }
}

impl Drop for Reading {
    fn drop(&mut self) {
        self.task.abort();
    }
}
