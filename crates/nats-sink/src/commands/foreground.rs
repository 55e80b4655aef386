//! What commands that work for a while share: threads, signals, progress and the summary.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use nats_sink_jetstream::connection::Connection;
use nats_sink_pipeline::runtime::{OnProgress, Report};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::console::Failure;
use crate::config::PipelineConfig;
use crate::logging::{self, Level};

/// Runs `work` to its end. A write that hangs on a dead disk does not keep the process alive.
pub fn block_on<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    block_on_with_own_hangups(async {
        tokio::spawn(ignore_hangups(catch(SignalKind::hangup())?));
        work.await
    })
}

/// Stopping instead would undo `nohup`, whose setting is lost once the signal is caught.
pub async fn ignore_hangups(mut hangups: Signal) {
    while hangups.recv().await.is_some() {
        let line =
            "Warning: SIGHUP is ignored, because this command reloads nothing; SIGTERM stops it";
        logging::complain(Level::Warning, line);
    }
}

/// Catches SIGHUP before any thread is started, so that one during the start does not end the
/// process. Tokio's handlers belong to the process, and any later runtime serves them.
pub fn catch_hangups() -> Result<Signal, Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build();
    let runtime =
        runtime.map_err(|error| Failure::work(format!("Cannot catch signals: {error}")))?;
    runtime.block_on(async { catch(SignalKind::hangup()) })
}

fn catch(kind: SignalKind) -> Result<Signal, Failure> {
    signal(kind).map_err(|error| Failure::work(format!("Cannot catch signals: {error}")))
}

/// As [`block_on`], for work that catches SIGHUP itself.
pub fn block_on_with_own_hangups<T>(
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let runtime = tokio::runtime::Runtime::new()
        .map_err(|error| Failure::work(format!("Cannot start threads: {error}")))?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}

/// Runs `work` with a connection to the config's server.
pub fn connected<T>(
    config: &PipelineConfig,
    work: impl AsyncFnOnce(&Connection) -> Result<T, Failure>,
) -> Result<T, Failure> {
    block_on(async {
        let connection = Connection::open(&config.nats, Default::default()).await;
        let connection = connection.map_err(Failure::runtime)?;
        let result = work(&connection).await;
        connection.close().await;
        result
    })
}

/// Ends at the first SIGTERM or SIGINT; a second one ends the process. Signals are caught from this
/// call on, which a process with PID 1 needs in order to get them at all.
pub fn stop_signal() -> Result<impl Future<Output = ()>, Failure> {
    let mut signals = [
        catch(SignalKind::terminate())?,
        catch(SignalKind::interrupt())?,
    ];
    Ok(async move {
        next_of(&mut signals).await;
        tokio::spawn(async move {
            next_of(&mut signals).await;
            tracing::warn!("stopping at once; messages in hand will be delivered again");
            std::process::exit(1);
        });
    })
}

async fn next_of([terminate, interrupt]: &mut [Signal; 2]) {
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
}

/// A bar on standard error, drawn only on a terminal. Log lines go above it until it is dropped.
pub struct Progress(ProgressBar);

impl Progress {
    /// `unit` is a plural, such as `messages`.
    pub fn start(unit: &'static str) -> Self {
        let template = "{wide_bar} {human_pos}/{human_len} {msg}, {eta} left";
        let style = ProgressStyle::with_template(template);
        let bar = ProgressBar::new(0)
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
            .with_message(unit);
        logging::write_above(Some(bar.clone()));
        Self(bar)
    }

    /// Takes how many are done, and of how many.
    pub fn updater(&self) -> OnProgress {
        let bar = self.0.clone();
        Box::new(move |done, total| {
            bar.set_length(total);
            bar.set_position(done);
        })
    }

    /// The same for work in several passes, where a total of 0 means that it is not known.
    pub fn counter(&self) -> OnProgress {
        let (bar, with_total) = (self.0.clone(), self.0.style());
        let without = ProgressStyle::with_template("{spinner} {human_pos} {msg}, {elapsed}");
        let without = without.unwrap_or_else(|_| ProgressStyle::default_spinner());
        Box::new(move |done, total| {
            if done == 1 {
                bar.set_style(if total == 0 { &without } else { &with_total }.clone());
                bar.set_length(total);
                bar.reset();
            }
            bar.set_position(done);
        })
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        logging::write_above(None);
        self.0.finish_and_clear();
    }
}

/// Such as `Stored 5, duplicates 0, dead-lettered 1 in 0.02 s (300 messages/s).`
pub fn summary(Report { tally, elapsed, .. }: &Report) -> String {
    let seconds = elapsed.max(&Duration::from_micros(1)).as_secs_f64();
    let if_any = |count, words| match count {
        0 => String::new(),
        _ => format!(", {words} {count}"),
    };
    format!(
        "Stored {}, duplicates {}, dead-lettered {}{}{}{} in {seconds:.2} s ({:.0} messages/s).",
        tally.stored,
        tally.duplicates,
        tally.dead_lettered,
        if_any(tally.filtered, "filtered"),
        if_any(tally.ignored, "ignored by routing"),
        if_any(tally.copies_missed, "optional copies missed"),
        tally.settled() as f64 / seconds,
    )
}
