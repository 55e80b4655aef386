//! What sinks that call a network service have in common.

mod address;
mod bearer;
mod headers;
mod policy;
mod request;
mod retrier;
mod retry;
mod token;
mod web;

pub use address::HostPort;
pub use bearer::Bearer;
pub use headers::{HeaderMap, HeaderValue, RequestHeader};
pub use policy::{AllowedHost, EndpointPolicy};
pub use request::{header_text, json_request};
pub use retrier::{Retrier, Retryable};
pub use retry::RetryConfig;
pub use token::{AuthMode, TokenFields};
pub use web::{BaseUrl, Endpoint, NEEDS_HTTPS};
