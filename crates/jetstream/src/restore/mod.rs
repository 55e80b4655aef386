//! Fills a stream with archived messages.
//!
//! Meanwhile the stream listens only on a subject of the run's own, which a subject transform takes
//! off again. So no publisher gets in between, no subscriber of the real subjects hears the messages
//! a second time, and each run shuts out the one before. The stream's last sequence then says
//! exactly how far the restore has come, with no help from the duplicate window.

mod describe;
mod plan;
mod publisher;
mod recent_ids;
mod run;
mod settings;
mod target;

pub use self::describe::describe_for_restore;
pub use self::plan::{Progress, RestorePlan, RestoreRequest};
pub use self::run::Restoration;
pub use crate::restored::marker::Extent;
