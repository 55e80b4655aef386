//! What goes into the engine and what comes out.

use std::sync::Arc;
use std::time::Duration;

use nats_sink_model::record::{Reason, Record, Rejection};
use nats_sink_model::sink::{Outcome, WriteError};

use super::{FetchRequest, Fetched, Prepared, RecordId, Settled, Ticket};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WriteId {
    pub target: usize,
    pub(super) serial: u64,
}

/// Some more records for a write. The first part starts it.
#[derive(Debug)]
pub struct Part {
    pub write: WriteId,
    /// How many records the earlier parts had.
    pub offset: usize,
    pub batch: Vec<Arc<Record>>,
    /// The sink is to commit. This part alone may be empty.
    pub is_last: bool,
}

/// What a sink says once it has read a part.
#[derive(Debug)]
pub struct Encoded {
    /// For each record of the part, whether the sink can do without it.
    pub records: Vec<bool>,
    /// The memory that all the write's encoded records take.
    pub bytes: usize,
}

#[derive(Debug)]
pub enum Event {
    Fetched(Fetched),
    Prepared(Vec<Prepared>),
    /// The same from stages that decode. They may give the end of the batch back for later.
    Expanded {
        prepared: Vec<Prepared>,
        postponed: Vec<Record>,
        /// Why the schema registry gave no answer, if that is the cause.
        obstacle: Option<Reason>,
    },
    Written {
        write: WriteId,
        result: Result<Vec<Outcome>, WriteError>,
        /// For each record, which of the sink's tables it was meant for.
        tables: Vec<usize>,
    },
    /// The sink has read the part that began at `offset`.
    PartRead {
        write: WriteId,
        offset: usize,
        encoded: Encoded,
    },
    DeadLettered {
        id: RecordId,
        result: Result<(), Reason>,
    },
    Timer,
    Stop,
}

/// `Fetch`, `Prepare`, `Write` and `DeadLetter` are each answered by exactly one event. The others
/// need no answer: if one is lost, the source delivers again.
#[derive(Debug)]
pub enum Action {
    Fetch(FetchRequest),
    StopIntake,
    Prepare(Vec<Record>),
    Write {
        write: WriteId,
        batch: Vec<Arc<Record>>,
        /// How the write after it will probably begin.
        next: Vec<Arc<Record>>,
    },
    /// All the parts of a write share one `Written`, which may come before the last is given.
    WritePart(Part),
    DeadLetter {
        id: RecordId,
        record: Arc<Record>,
        rejection: Rejection,
    },
    Ack(Vec<Settled>),
    Nak(Vec<(Ticket, Duration)>),
    Extend(Vec<String>),
    Report(Notice),
}

/// Something that an operator should hear of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    DeadLettered {
        sequence: u64,
        rejection: Rejection,
    },
    DeadLetterFailed {
        sequence: u64,
        rejection: Rejection,
        cause: Reason,
        again: bool,
    },
    /// It can be neither stored nor dead-lettered, and stays unacknowledged.
    Refused {
        sequence: u64,
        reason: Reason,
        again: bool,
    },
    /// Let go on its last delivery, so the source will not offer it again.
    Abandoned {
        sequence: u64,
    },
    /// Such messages are about to fill the consumer's pending limit, or have.
    PendingLimit {
        stranded: usize,
        limit: usize,
    },
    /// Dead letters have reached their limit, so nothing is fetched.
    Paused,
    Resumed,
    /// A commit was smaller than the sink asked for, because no more could be fetched.
    GatherCutShort {
        target: usize,
        records: usize,
    },
    TargetDown {
        target: usize,
        cause: Reason,
        attempts: u64,
        pause: Duration,
    },
    TargetUp {
        target: usize,
    },
    RegistryDown(Reason),
    RegistryUp,
    /// It may still be down, but another target of its route stores the records.
    TargetExcused {
        target: usize,
    },
    /// Some records of a write must be tried again.
    Retrying {
        target: usize,
        records: usize,
        cause: Reason,
    },
    SlowWrite {
        target: usize,
        running: Duration,
    },
    CopiesMissed {
        target: usize,
        copies: usize,
        cause: Reason,
    },
}

/// Counts of deliveries since the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub fetched: u64,
    pub stored: u64,
    /// Every required target had it already.
    pub duplicates: u64,
    pub dead_lettered: u64,
    pub ignored: u64,
    pub filtered: u64,
    /// Attempts that ended in a rejection or a retry.
    pub failed: u64,
    pub abandoned: u64,
    pub copies_missed: u64,
    /// Sweeps in which some record was sent its last progress signal.
    pub signal_limits_reached: u64,
    /// Attempts that a required target did not commit.
    pub held_back: u64,
    pub required_writes: Writes,
    pub optional_writes: Writes,
    pub optional_timeouts: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Writes {
    pub committed: u64,
    /// In whole or in part.
    pub failed: u64,
}

impl Writes {
    pub(super) fn count(&mut self, copies: usize, failures: usize) {
        self.committed += u64::from(copies > 0 && failures == 0);
        self.failed += u64::from(failures > 0);
    }
}

impl Tally {
    pub fn settled(&self) -> u64 {
        self.stored + self.duplicates + self.dead_lettered + self.ignored + self.filtered
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status {
    pub tally: Tally,
    pub held: usize,
    pub held_bytes: usize,
    /// Messages that could be neither stored nor dead-lettered, and will come round again.
    pub stranded: usize,
    /// The lowest stream sequence that is stranded or abandoned.
    pub first_stranded: Option<u64>,
    /// Nothing is fetched, because dead letters are at their limit.
    pub is_paused: bool,
    /// Failures in a row of the required target that has the most. Zero when all are up.
    pub failed_attempts: u64,
    /// The same for the schema registry.
    pub registry_attempts: u64,
    /// The stream sequence and time, in nanoseconds, of the record that has been held longest.
    pub oldest_held: Option<(u64, i64)>,
    /// From routing to ACK, for the record that was settled last.
    pub latest_wait: Duration,
}
