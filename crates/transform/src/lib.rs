//! What turns a body as published into the payload that is stored. Knows no network and no sink.

pub mod decode;
pub mod jq;
pub mod mask;
