//! How a kind of sink presents itself to the registry.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use super::Sink;
use crate::config::{Reader, Setting};
use crate::json::Json;
use crate::metrics::Metrics;
use crate::record::Reason;

/// What the program lends to a sink.
#[derive(Clone, Debug, Default)]
pub struct SinkContext {
    pub metrics: Arc<Metrics>,
}

/// The valid config of one sink.
pub trait SinkConfig: Any + Debug + Send + Sync {
    /// Makes the sink without touching the destination, which may be down.
    ///
    /// Fails only for what waiting cannot mend, such as a secret that is not in the environment.
    fn open(&self, context: &SinkContext) -> Result<Box<dyn Sink>, Reason>;
}

/// How long an ACK waits for an optional copy, and when that copy is given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OptionalWait {
    pub minimum: Duration,
    pub timeout: Duration,
}

impl OptionalWait {
    pub const LOCAL: Self = Self {
        minimum: Duration::from_millis(100),
        timeout: Duration::from_secs(1),
    };
    pub const REMOTE: Self = Self {
        minimum: Duration::from_secs(1),
        timeout: Duration::from_secs(5),
    };
}

/// One value of `sink.type`.
#[derive(Clone, Copy, Debug)]
pub struct SinkSpec {
    pub name: &'static str,
    /// Reads the whole sink object, `type` included.
    pub read: fn(&Json, &mut Reader) -> Option<Box<dyn SinkConfig>>,
    pub schema: fn() -> Json,
    /// The default for an optional route to it. `None` if it cannot be an optional target.
    pub optional_wait: Option<OptionalWait>,
    /// False if our tests have only a stand-in for its service. `validate` and `run` say so.
    pub is_tested_for_real: bool,
}

impl SinkSpec {
    pub const fn of<C: Setting + SinkConfig>(
        name: &'static str,
        optional_wait: Option<OptionalWait>,
    ) -> Self {
        Self {
            name,
            read: |value, reader| Some(Box::new(C::read(value, reader)?)),
            schema: C::schema,
            optional_wait,
            is_tested_for_real: true,
        }
    }

    #[must_use]
    pub const fn not_tested_for_real(self) -> Self {
        Self {
            is_tested_for_real: false,
            ..self
        }
    }
}
