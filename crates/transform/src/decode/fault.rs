//! Why a body was not decoded.

use nats_sink_model::record::Reason;

pub(super) type Decoded<T = ()> = Result<T, Fault>;

#[derive(Clone, Debug)]
pub(super) enum Fault {
    /// The words may name a part of the schema, and never quote the body.
    Invalid(String),
    Unavailable(Reason),
}

impl Fault {
    pub fn too_large(most_bytes: usize) -> Self {
        format!("it decodes to more than max_decoded_bytes ({most_bytes})").into()
    }
}

impl From<String> for Fault {
    fn from(problem: String) -> Self {
        Self::Invalid(problem)
    }
}

impl From<&str> for Fault {
    fn from(problem: &str) -> Self {
        Self::Invalid(problem.into())
    }
}
