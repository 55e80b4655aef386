//! What the worker counts, and the snapshot in which others read it.

mod catalogue;
mod config;
mod freshness;
mod histogram;
mod live;
mod readiness;
mod roster;
mod row;
mod snapshot;
mod summary;

pub use catalogue::{Counter, Gauge, LEGACY_ALIASES, Observation};
pub use config::{ListenAddress, MetricsConfig, Namespace, SnapshotPath};
pub use freshness::{EventTimes, Freshness};
pub use histogram::Histogram;
pub use live::Metrics;
pub use readiness::{Part, Readiness};
pub use roster::{Member, PipelineLabels, Roster};
pub use row::{Kind, Row, STATS, Spec};
pub use snapshot::{MAX_SNAPSHOT_BYTES, SNAPSHOT_SCHEMA, Snapshot};
pub use summary::Summary;
