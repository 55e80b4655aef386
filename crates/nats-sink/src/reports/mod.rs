//! What can be said of a config and its systems without changing them. A file for each command.

pub mod catalogue;
mod collisions;
pub mod doctor;
pub mod preview;
pub mod status;
pub mod stream_plan;
