use std::time::Duration;

use async_nats::jetstream::message::StreamMessage;
use async_nats::jetstream::response::Response;
use async_nats::jetstream::{self, ErrorCode, consumer, stream};
use async_nats::{ConnectOptions, HeaderMap};
use bytes::Bytes;
use serde_json::{Value, json};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// The test's own connection. Every method fails the test on an error.
pub struct JetStream {
    pub context: jetstream::Context,
}

impl JetStream {
    pub async fn connect(url: &str, options: ConnectOptions) -> Self {
        let options = options
            .connection_timeout(REQUEST_TIMEOUT)
            .request_timeout(Some(REQUEST_TIMEOUT));
        let mut context = jetstream::new(options.connect(url).await.unwrap());
        context.set_timeout(REQUEST_TIMEOUT);
        Self { context }
    }

    pub async fn create_stream(&self, name: &str, subjects: &[&str]) {
        self.create_stream_with(name, json!({ "subjects": subjects }))
            .await;
    }

    /// `settings` are those of the JetStream API, such as `{"subjects": ["a"], "max_msgs": 1}`.
    pub async fn create_stream_with(&self, name: &str, mut settings: Value) {
        settings["name"] = name.into();
        self.call(&format!("STREAM.CREATE.{name}"), settings).await;
    }

    /// Creates a durable with explicit ACKs, unless `settings` say otherwise.
    pub async fn create_consumer(&self, stream: &str, name: &str, settings: Value) {
        let mut config = json!({"durable_name": name, "ack_policy": "explicit"});
        super::config::merge(&mut config, settings);
        let request = json!({"stream_name": stream, "config": config});
        self.call(&format!("CONSUMER.DURABLE.CREATE.{stream}.{name}"), request)
            .await;
    }

    /// Replaces all the settings of a stream.
    pub async fn update_stream(&self, name: &str, mut settings: Value) {
        settings["name"] = name.into();
        self.call(&format!("STREAM.UPDATE.{name}"), settings).await;
    }

    /// Deletes a stream, and makes another of its name.
    pub async fn recreate_stream(&self, name: &str, settings: Value) {
        self.context.delete_stream(name).await.unwrap();
        self.create_stream_with(name, settings).await;
    }

    pub async fn stream_state(&self, name: &str) -> stream::State {
        let stream = self.context.get_stream(name).await.unwrap();
        stream.cached_info().state.clone()
    }

    /// A request to the JetStream API, such as `STREAM.INFO.ORDERS`.
    pub async fn call(&self, endpoint: &str, request: Value) -> Value {
        let answer = self.context.request(endpoint.to_owned(), &request).await;
        let answer: Value = answer.unwrap();
        assert_eq!(answer["error"], Value::Null, "{endpoint} {request}");
        answer
    }

    /// Returns the message's stream sequence.
    pub async fn publish(&self, subject: &str, payload: impl Into<Bytes>) -> u64 {
        self.publish_with_headers(subject, &[], payload).await
    }

    /// A name may be repeated. Returns the message's stream sequence.
    pub async fn publish_with_headers(
        &self,
        subject: &str,
        headers: &[(&str, &str)],
        payload: impl Into<Bytes>,
    ) -> u64 {
        let mut map = HeaderMap::new();
        for (name, value) in headers {
            map.append(*name, *value);
        }
        let sent = self
            .context
            .publish_with_headers(subject.to_owned(), map, payload.into());
        sent.await.unwrap().await.unwrap().sequence
    }

    /// Publishes `{"id":1}` to `{"id":count}`, in order.
    pub async fn publish_numbered(&self, subject: &str, count: u64) {
        let ids: Vec<_> = (1..=count).collect();
        for chunk in ids.chunks(500) {
            let mut confirmations = Vec::new();
            for id in chunk {
                let payload = json!({ "id": id }).to_string();
                let sent = self.context.publish(subject.to_owned(), payload.into());
                confirmations.push(sent.await.unwrap());
            }
            for confirmation in confirmations {
                confirmation.await.unwrap();
            }
        }
    }

    /// `None` while the consumer does not exist.
    pub async fn consumer_info(&self, stream: &str, name: &str) -> Option<consumer::Info> {
        let info = self.ask_for_consumer(stream, name).await?;
        if info.num_pending > 0 || info.delivered.consumer_sequence > 0 {
            return Some(info);
        }
        // A new consumer answers before it has counted its backlog, and so looks finished.
        tokio::time::sleep(Duration::from_millis(250)).await;
        self.ask_for_consumer(stream, name).await
    }

    async fn ask_for_consumer(&self, stream: &str, name: &str) -> Option<consumer::Info> {
        let endpoint = format!("CONSUMER.INFO.{stream}.{name}");
        match self.context.request(endpoint, &json!({})).await.unwrap() {
            Response::Ok(info) => Some(info),
            Response::Err { error } if error.error_code() == ErrorCode::CONSUMER_NOT_FOUND => None,
            Response::Err { error } => panic!("no info on consumer {name}: {error}"),
        }
    }

    /// Every message that the stream holds, read by sequence so that no consumer is involved.
    pub async fn messages(&self, stream: &str) -> Vec<StreamMessage> {
        let stream = self.context.get_stream(stream).await.unwrap();
        let state = &stream.cached_info().state;
        let mut messages = Vec::new();
        for sequence in state.first_sequence.max(1)..=state.last_sequence {
            match stream.get_raw_message(sequence).await {
                Ok(message) => messages.push(message),
                Err(error) => assert_eq!(error.kind(), stream::RawMessageErrorKind::NoMessageFound),
            }
        }
        messages
    }
}
