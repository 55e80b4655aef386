//! The HTTP client, TLS trust and request signing that sinks and exporters share.

pub mod aws;
#[cfg(feature = "s3")]
pub mod azure;
#[cfg(feature = "s3")]
pub mod bucket;
mod client;
pub mod endpoint;
#[cfg(feature = "s3")]
pub mod gcs;
pub mod oci;
#[cfg(any(test, feature = "recorder"))]
pub mod recorder;
#[cfg(feature = "s3")]
pub mod s3;
pub mod tls;

pub use bytes::Bytes;
pub use client::{Client, ClientOptions, Dialer, Response, Stream, secret_header};
pub use http;

/// The host name of this machine or container. Empty if the system does not say.
pub fn machine_name() -> String {
    whoami::hostname().unwrap_or_default()
}
