//! Tells the sinks that keep them what the stream's settings are.

use std::time::Duration;

use nats_sink_jetstream::connection::Connection;
use nats_sink_jetstream::restore::describe_for_restore;
use nats_sink_model::record::Reason;
use nats_sink_model::sink::SourceStream;
use nats_sink_pipeline::runtime::NamedSink;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::{Instrument, warn};

const LOOK_INTERVAL: Duration = Duration::from_secs(60);
/// A short run should leave them too, but a sink that hangs must not hold up the start.
const FIRST_LOOK_WAIT: Duration = Duration::from_secs(3);

/// Goes on until the result is dropped. A failure costs no message, so it is only logged.
pub(super) async fn keep(
    connection: &Connection,
    stream: &str,
    sinks: &[NamedSink],
) -> JoinSet<()> {
    let mut tasks = JoinSet::new();
    for target in sinks.iter().filter(|it| it.sink.keeps_stream_settings()) {
        let (has_looked, first_look) = oneshot::channel();
        let watching = watch(
            connection.clone(),
            stream.to_owned(),
            target.clone(),
            has_looked,
        );
        tasks.spawn(watching.in_current_span());
        drop(timeout(FIRST_LOOK_WAIT, first_look).await);
    }
    tasks
}

async fn watch(
    connection: Connection,
    stream: String,
    NamedSink { name, sink }: NamedSink,
    has_looked: oneshot::Sender<()>,
) {
    let (mut has_looked, mut has_warned) = (Some(has_looked), false);
    let mut kept: Option<SourceStream> = None;
    loop {
        let look = async {
            let found = describe_for_restore(&connection, &stream).await?;
            if let Some(found) = found.filter(|it| Some(it) != kept.as_ref()) {
                let keeping = sink.keep_stream_settings(&found);
                keeping.await.map_err(Reason::new)?;
                kept = Some(found);
            }
            Ok::<_, Reason>(())
        };
        let result = look.await;
        if let Some(cause) = result.as_ref().err().filter(|_| !has_warned) {
            warn!("sink {name} lacks the stream's settings, which a restore would use: {cause}");
        }
        has_warned = result.is_err();
        drop(has_looked.take());
        sleep(LOOK_INTERVAL).await;
    }
}
