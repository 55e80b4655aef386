//! Drains a stream into a sink of our own: `cargo run --example embed -- config.json`, where the
//! config has `"sink": {"type": "folder", "path": "out"}`.

use std::path::PathBuf;
use std::time::Duration;

use nats_sink::Runner;
use nats_sink::sink::{Outcome, Record, Sink, WriteError, async_trait};
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::fs::{self, File};
use tokio::io::AsyncWriteExt;

/// Keeps each JSON message as a file, in a folder that exists and has no other writer.
#[derive(Deserialize)]
pub struct Folder {
    pub path: PathBuf,
}

impl Folder {
    async fn store(&self, record: &Record) -> std::io::Result<Outcome> {
        if serde_json::from_slice::<IgnoredAny>(record.payload()).is_err() {
            return Ok(Outcome::Rejected("the payload is not JSON".into()));
        }
        // A re-created stream repeats its sequences, but not their times.
        let (stream, sequence, time) = (record.stream(), record.sequence(), record.timestamp_ns());
        let path = self.path.join(format!("{stream}-{sequence}-{time}.json"));
        if fs::try_exists(&path).await? {
            return Ok(Outcome::Duplicate);
        }
        // A file gets its name only once it is whole.
        let partial = path.with_extension("partial");
        let mut file = File::create(&partial).await?;
        file.write_all(&record.document()).await?;
        file.flush().await?;
        file.sync_all().await?;
        fs::rename(partial, path).await?;
        Ok(Outcome::Stored)
    }
}

#[async_trait]
impl Sink for Folder {
    async fn write(&self, batch: &[Record]) -> Result<Vec<Outcome>, WriteError> {
        let mut outcomes = Vec::new();
        for record in batch {
            outcomes.push(self.store(record).await?);
        }
        // The names are durable only after this, and what we return is then acknowledged.
        File::open(&self.path).await?.sync_all().await?;
        Ok(outcomes)
    }
}

pub fn equip(runner: Runner) -> Runner {
    runner
        .sink_type("folder", |section| {
            Ok(serde_json::from_str::<Folder>(section)?)
        })
        .on_connection_event(|event| println!("NATS: {event:?}"))
        .on_metrics(Duration::from_secs(10), |metrics| {
            let acked = metrics.get("messages_acked_total");
            println!("acknowledged: {}", acked.unwrap_or(0.0));
        })
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let config = std::env::args_os().nth(1).ok_or("name a config file")?;
    let stop = async { drop(tokio::signal::ctrl_c().await) };
    let summary = equip(Runner::from_file(config)).drain(stop).await?;
    println!("{summary:?}");
    Ok(())
}
