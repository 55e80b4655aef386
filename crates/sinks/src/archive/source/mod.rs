//! The archive as a source: its messages as they were published, in the order of their stream.
//!
//! The log alone says which messages there are and in which order (`merge`, `order`). A plan sums
//! that up (`survey`), and a run fetches each message from its file (`reading`, `files`, `row`).

mod contents;
mod files;
mod listed;
mod merge;
mod order;
mod reading;
mod row;
mod survey;
#[cfg(test)]
mod tests;
mod unlisted;

use std::collections::{BTreeSet, VecDeque};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use nats_sink_model::record::Reason;
use nats_sink_model::sink::{WriteError, async_trait};
use nats_sink_storage::archive::{Archive, ArchivePlan, ArchiveSource, Messages, Selection};
use nats_sink_storage::read_back::Keys;

pub(super) use self::contents::Contents;
use self::files::OpenFiles;
use self::merge::Merge;
use self::order::StreamOrder;
use self::reading::Reader;
use self::survey::Survey;
use super::config::ArchiveConfig;
use super::location::Location;
use super::log::{FILES_AT_ONCE, Log};

impl Archive for ArchiveConfig {
    fn url(&self) -> String {
        self.url.to_string()
    }

    fn place(&self) -> String {
        let Location::Folder(path) = &self.url else {
            let endpoint = self.endpoint_url.as_ref();
            let endpoint = endpoint.and_then(|it| it.url("endpoint_url").ok());
            let endpoint = endpoint.map_or("", |it| it.as_str());
            let account = self.azure_account().unwrap_or_default();
            return format!("{endpoint}{account} {}", self.url);
        };
        // A folder that is still to be made may lie behind a link too.
        let path = Path::new(path);
        let resolved = |known: &Path| {
            let rest = path.strip_prefix(known).ok()?;
            Some(known.canonicalize().ok()?.join(rest))
        };
        let path = path.ancestors().find_map(resolved).unwrap_or(path.into());
        path.join("").display().to_string()
    }

    fn source(&self, keys: Keys) -> Result<Arc<dyn ArchiveSource>, Reason> {
        let store = self.store()?;
        Ok(Arc::new(LogSource {
            log: Arc::new(Log { store }),
            keys: Arc::new(keys),
        }))
    }
}

struct LogSource {
    log: Arc<Log>,
    keys: Arc<Keys>,
}

impl LogSource {
    fn open(&self, selection: &Selection, last_commit: u64) -> (StreamOrder, OpenFiles) {
        let selection = Arc::new(selection.clone());
        let merge = Merge::new(self.log.clone(), selection.clone(), last_commit);
        let files = OpenFiles::new(self.log.clone(), selection, self.keys.clone());
        (StreamOrder::new(merge), files)
    }
}

#[async_trait]
impl ArchiveSource for LogSource {
    async fn streams(&self) -> Result<Vec<String>, Reason> {
        let (log, mut streams, mut below) = (&*self.log, BTreeSet::new(), None);
        loop {
            let numbers = patiently(|| log.entry_numbers(below)).await?;
            let Some(last) = numbers.last() else {
                return Ok(Vec::from_iter(streams));
            };
            below = Some(*last);
            for numbers in numbers.chunks(FILES_AT_ONCE) {
                let reads = numbers.iter().map(|it| patiently(move || log.entry(*it)));
                let entries = try_join_all(Vec::from_iter(reads)).await?;
                for file in entries.iter().flatten().flat_map(|entry| &entry.files) {
                    streams.extend(file.messages().next().map(|it| it.stream.to_owned()));
                }
            }
        }
    }

    async fn stream_settings(&self, stream: &str, time_ns: i64) -> Result<Option<String>, Reason> {
        patiently(|| super::stream_settings::at(&self.log, stream, time_ns)).await
    }

    async fn plan(&self, selection: &Selection) -> Result<ArchivePlan, Reason> {
        let log = &*self.log;
        let last_commit = patiently(|| log.newest_number()).await?.unwrap_or(0);
        let unlisted = unlisted::older_file(log, last_commit, *selection.times_ns.start()).await?;
        if last_commit == 0 && unlisted.is_none() {
            return Err("there is no archive there: it has no log in _commits/".into());
        }
        let (mut order, mut files) = self.open(selection, last_commit);
        let mut survey = Survey::new(selection.clone(), last_commit);
        while let Some(message) = order.next().await? {
            survey.add(message);
        }
        let samples = std::mem::take(&mut survey.samples);
        let mut plan = survey.finish(&order.merge.expired, unlisted);
        for sample in samples.into_iter().flatten() {
            let read = files.take(&sample, &VecDeque::new()).await;
            plan.refusals.extend(read.err().map(|it| it.to_string()));
        }
        Ok(plan)
    }

    fn messages(&self, plan: &ArchivePlan) -> Box<dyn Messages> {
        let (order, files) = self.open(&plan.selection, plan.last_commit);
        let reader = Reader {
            order,
            files,
            accepts_incomplete: plan.selection.accepts_incomplete,
            expired_commits: plan.expired_commits,
        };
        Box::new(reader.start())
    }
}

/// A store that falters for some seconds must not end a run of hours.
async fn patiently<T, F>(request: impl Fn() -> F) -> Result<T, Reason>
where
    F: Future<Output = Result<T, WriteError>>,
{
    for pause_millis in [100, 400, 1500, 4000, 8000] {
        match request().await {
            Err(WriteError::Unavailable(cause)) => tracing::warn!("reading the archive: {cause}"),
            answer => return answer.map_err(Reason::new),
        }
        tokio::time::sleep(Duration::from_millis(pause_millis)).await;
    }
    request().await.map_err(Reason::new)
}
