//! What the configs of sinks that call a network service have in common.

mod address;
mod headers;
mod policy;
mod retry;
mod token;
mod web;

pub use address::HostPort;
pub use headers::{HeaderMap, HeaderValue, RequestHeader};
pub use policy::AllowedHost;
pub(crate) use policy::EndpointPolicy;
pub use retry::{BackoffMode, Jitter, RetryConfig};
pub(crate) use token::TokenFields;
pub use token::{AuthMode, TokenSource};
pub use web::{BaseUrl, Endpoint};
