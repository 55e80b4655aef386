//! For tests: a loopback service that keeps what it accepts, as a destination for the sink suite.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use nats_sink_model::config::Document;
use nats_sink_model::json::Json;
use nats_sink_model::record::{Reason, Record};
use nats_sink_model::sink::suite::Destination;
use nats_sink_model::sink::{Outcome, Sink, async_trait};
use nats_sink_net::recorder::{Recorded, Recorder, Reply};
use nats_sink_storage::spec::SinkContext;

/// A test cannot safely set a variable in its own process, so dummy secrets are the value of one
/// that cargo sets.
pub(crate) const SECRET_VARIABLE: &str = "CARGO_PKG_NAME";
pub(crate) const SECRET: &str = env!("CARGO_PKG_NAME");

/// `settings` are the members of the sink's config, without the braces.
pub(crate) fn open(sink: &str, settings: &str) -> Result<Box<dyn Sink>, Reason> {
    let text = format!(r#"{{"allow_http_for_local_testing": true, {settings}}}"#);
    let document = Document::parse("config.json", text.as_bytes()).unwrap();
    let read = document.read_with(crate::find(sink).unwrap().read);
    read.map_err(Reason::new)?.0.open(&SinkContext::default())
}

/// Records with the payloads `{"n":1}` and so on.
pub(crate) fn numbered(count: u64) -> Vec<Arc<Record>> {
    let record = |n| Arc::new(Record::sample(n, "a", format!(r#"{{"n":{n}}}"#)));
    (1..=count).map(record).collect()
}

/// A letter for each record: Stored, Duplicate, dead Letter, or Waits.
pub(crate) async fn fates(sink: &dyn Sink, batch: &[Arc<Record>]) -> String {
    let letter = |outcome: &Outcome| match outcome {
        Outcome::Stored | Outcome::NoRow => 'S',
        Outcome::Duplicate => 'D',
        Outcome::Rejected(_) => 'L',
        Outcome::Suspect(_) => '?',
        Outcome::Retry(_) | Outcome::Untried => 'W',
    };
    match sink.write(batch).await {
        Ok(outcomes) => outcomes.iter().map(letter).collect(),
        Err(_) => "W".repeat(batch.len()),
    }
}

/// The payloads in a request and the reply, or else the refusal.
type Taken = Result<(Vec<Json>, Reply), Reply>;

pub(crate) struct Receiver {
    sink: &'static str,
    settings: String,
    payloads: Arc<Mutex<Vec<Json>>>,
    is_down: Arc<AtomicBool>,
    _server: Recorder,
}

impl Receiver {
    pub fn start(
        sink: &'static str,
        settings: impl FnOnce(&Recorder) -> String,
        take: fn(&Recorded) -> Taken,
    ) -> Self {
        let payloads = Arc::<Mutex<Vec<_>>>::default();
        let is_down = Arc::<AtomicBool>::default();
        let (kept, down) = (Arc::clone(&payloads), Arc::clone(&is_down));
        let server = Recorder::start(move |request| match take(request) {
            _ if down.load(SeqCst) => Reply::hang_up(),
            Ok((payloads, reply)) => {
                kept.lock().unwrap().extend(payloads);
                reply
            }
            Err(refusal) => refusal,
        });
        Self {
            sink,
            settings: settings(&server),
            payloads,
            is_down,
            _server: server,
        }
    }
}

#[async_trait]
impl Destination for Receiver {
    const RECOGNISES_DUPLICATES: bool = false;

    fn open(&self) -> Box<dyn Sink> {
        open(self.sink, &self.settings).unwrap()
    }

    async fn read_back(&self) -> Vec<(u64, Json)> {
        let sequence = |payload: &Json| payload.get("n")?.as_number()?.as_i64();
        let entry = |payload: &Json| (sequence(payload).unwrap() as u64, payload.clone());
        self.payloads.lock().unwrap().iter().map(entry).collect()
    }

    async fn break_down(&self) {
        self.is_down.store(true, SeqCst);
    }

    async fn mend(&self) {
        self.is_down.store(false, SeqCst);
    }
}
