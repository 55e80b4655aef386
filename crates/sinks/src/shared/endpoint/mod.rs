//! What sinks that call a network service have in common.

mod address;
mod bearer;
mod headers;
mod policy;
#[cfg(test)]
pub(crate) mod receiver;
mod request;
mod retrier;
mod retry;
mod token;
mod web;

pub use address::HostPort;
pub(crate) use bearer::Bearer;
pub use headers::{HeaderMap, HeaderValue, RequestHeader};
pub use policy::AllowedHost;
pub(crate) use policy::EndpointPolicy;
pub(crate) use request::{header_text, json_request};
pub(crate) use retrier::{Retrier, Setback};
pub use retry::RetryConfig;
pub(crate) use token::TokenFields;
pub use token::{AuthMode, TokenSource};
pub use web::{BaseUrl, Endpoint};
