//! What is done to each record between the fetch and the write.

mod authenticity;
mod changes;
mod custody;
mod decoding;
mod lanes;
mod message_metadata;
mod mission_metadata;
mod pre_sink_policy;
pub mod routing;
mod security_labels;
mod sequence;
mod sharing;
mod size_policy;
mod spooled;
mod tally;
#[cfg(test)]
pub(crate) mod tests;
mod transform;

pub use self::authenticity::MessageAuthenticityConfig;
pub use self::changes::Changes;
pub use self::custody::{CustodyConfig, LedgerConfig};
pub use self::message_metadata::MessageMetadataConfig;
pub use self::mission_metadata::MissionMetadataConfig;
pub use self::mission_metadata::first_party::profiles;
pub use self::pre_sink_policy::PreSinkPolicyConfig;
pub use self::security_labels::SecurityLabelsConfig;
pub use self::sequence::{StageSettings, Stages};
pub use self::size_policy::SizePolicyConfig;
pub use self::transform::TransformConfig;
