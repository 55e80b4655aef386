//! The settings of the `http` sink.

use nats_sink_model::config::setting::{Set, UpperEnvName, trim};
use nats_sink_model::config::{EMPTY_LIST, Int, PositiveFloat, Reader, Setting, empty_object};
use nats_sink_model::json::Json;
use nats_sink_model::record::PayloadMode;
use nats_sink_model::{choice, section};
use nats_sink_net::endpoint::{
    AllowedHost, Endpoint, EndpointPolicy, HeaderMap, HeaderValue, RequestHeader, RetryConfig,
};
use nats_sink_storage::keyed::{BodyFormat, KeyStrategy};

use super::RetryStatuses;

section! {
    /// Sends each record as a JSON request to one URL.
    pub struct HttpConfig {
        /// Selects this sink.
        r#type: String = "http",
        /// An `https` URL with no user, query or fragment.
        url: Endpoint,
        /// The request's method.
        method: Method = "POST",
        /// Whether the body is the whole record, or only its payload.
        body_format: BodyFormat = "envelope",
        /// If it is not empty, the host of `url` must be in this list.
        endpoint_allowed_hosts: Set<AllowedHost> = EMPTY_LIST,
        /// Allows plain `http` to `url`, which sends records and credentials unencrypted.
        allow_http: bool = false,
        /// Allows `http` to `localhost`, `127.0.0.1` and `[::1]`.
        allow_http_for_local_testing: bool = false,
        /// Up to 32 headers for every request. A credential must come from `${NAME}` or
        /// `${file:PATH}`, or be in `headers_env`.
        headers: HeaderMap<HeaderValue> = empty_object(),
        /// Up to 32 headers, each with the environment variable that holds its value.
        headers_env: HeaderMap<UpperEnvName> = empty_object(),
        /// The `User-Agent` header.
        user_agent: HeaderValue = "nats-sinks-http/0.4",
        /// How long one request may take.
        request_timeout_seconds: PositiveFloat<120> = 10.0,
        /// The largest body to send.
        max_request_bytes: Int<128, 52_428_800> = 1_048_576,
        /// The largest response body to read.
        max_response_bytes: Int<0, 1_048_576> = 65_536,
        /// The statuses by which the endpoint says that it has stored the record.
        success_statuses: Set<Status, 64> = Json::array([200_i64, 201, 202, 204]),
        /// The statuses that mean "try again". If you write the list, none of them ever makes a
        /// dead letter. If not, a message that keeps getting 500 while others are stored does.
        retry_statuses: RetryStatuses,
        /// The statuses that blame the message and make it a dead letter at once, such as 422.
        reject_statuses: Set<Status, 64> = EMPTY_LIST,
        /// How many requests may be in flight. Above 1, only messages with the same idempotency
        /// key keep their order.
        max_concurrent_requests: Int<1, 256> = 1,
        /// How a payload that is not JSON is sent.
        payload_mode: PayloadMode = "json_or_envelope",
        /// Puts the metadata document in the envelope.
        include_metadata: bool = true,
        /// Puts the mission metadata in the envelope.
        include_mission_metadata: bool = true,
        /// Puts the security labels in the envelope.
        include_security_labels: bool = true,
        /// Puts the custody record in the envelope.
        include_custody: bool = true,
        /// The header by which the endpoint recognises a redelivery.
        idempotency: IdempotencyHeader = empty_object(),
        /// Retries of a request, made before its message goes back to NATS.
        retry: RetryConfig = empty_object(),
    }
    check = HttpConfig::check
}

impl HttpConfig {
    fn check(&mut self, reader: &mut Reader) {
        let policy = EndpointPolicy {
            allowed_hosts: &self.endpoint_allowed_hosts,
            allow_http: self.allow_http,
            allow_local_http: self.allow_http_for_local_testing,
        };
        policy.check("url", &self.url, reader);
        for (name, _) in self.headers.iter() {
            let mut from_environment = self.headers_env.iter();
            let is_given =
                |reader: &mut Reader| reader.at(name.as_str(), |it| it.is_from_outside());
            let problem = if name.carries_a_secret() && !reader.at("headers", is_given) {
                "carries a secret; move it to headers_env, or write ${NAME} or ${file:PATH}"
            } else if from_environment.any(|(other, _)| other.eq_ignore_ascii_case(name)) {
                "must not be in headers_env too"
            } else {
                continue;
            };
            reader.at("headers", |r| {
                r.at(name.as_str(), |r| r.refuse::<()>(problem))
            });
        }
        let (successes, retries) = (&self.success_statuses, &self.retry_statuses.list);
        reader.require(
            !successes.is_empty(),
            "success_statuses",
            "must not be empty",
        );
        reader.require(!retries.is_empty(), "retry_statuses", "must not be empty");
        reader.require(
            !successes.iter().any(|status| retries.contains(status)),
            "success_statuses",
            "must share no status with retry_statuses",
        );
        let is_taken = |status| successes.contains(status) || retries.contains(status);
        reader.require(
            !self.reject_statuses.iter().any(is_taken),
            "reject_statuses",
            "must share no status with success_statuses or retry_statuses",
        );
        if let Some(problem) = self.redirect_as_success() {
            reader.warn("success_statuses", problem);
        }
    }
}

section! {
    /// The header by which the endpoint recognises a redelivery.
    pub struct IdempotencyHeader {
        /// Sends the header.
        enabled: bool = true,
        /// Refuses a record that has no key. Set it to false to turn `enabled` off.
        required: bool = true,
        /// The header's name.
        header: RequestHeader = "Idempotency-Key",
        /// What the key stands for.
        strategy: KeyStrategy = "idempotency_key",
    }
    check = |header: &mut IdempotencyHeader, reader: &mut Reader| {
        let agree = header.enabled || !header.required;
        reader.require(agree, "required", "must be false when enabled is false");
    }
}

choice! {
    pub enum Method { Post = "POST", Put = "PUT", Patch = "PATCH" }
    normalise = |text: &str| trim(text).to_uppercase()
}

/// An HTTP status code. Unlike other numbers, it may not be written as text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Status(Int<100, 599>);

impl Status {
    pub fn code(self) -> u16 {
        self.0.get() as u16
    }
}

impl Setting for Status {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        match reader.as_number(value).as_number() {
            Some(number) if number.is_integer() => Int::read(value, reader).map(Self),
            _ => reader.refuse("must be a status code such as 200, with no quotes or fraction"),
        }
    }

    fn effective(&self) -> Json {
        self.0.effective()
    }

    fn schema() -> Json {
        Int::<100, 599>::schema()
    }
}
