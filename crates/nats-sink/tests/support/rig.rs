use async_nats::ConnectOptions;
use async_nats::jetstream::consumer;
use async_nats::jetstream::message::StreamMessage;
use serde_json::{Value, json};

use super::{
    CONSUMER, Config, DLQ_STREAM, DLQ_SUBJECT, JetStream, STREAM, SUBJECTS, Server, wait_until,
};

/// A server with the stream that [`Config`] names, and a dead-letter stream.
pub struct Rig {
    pub server: Server,
    pub js: JetStream,
}

impl Rig {
    pub async fn start() -> Self {
        Self::on(Server::start().await).await
    }

    /// With `{"id":1}` to `{"id":count}` on `orders.new`.
    pub async fn with_orders(count: u64) -> Self {
        let rig = Self::start().await;
        rig.js.publish_numbered("orders.new", count).await;
        rig
    }

    /// With each of these on `orders.new`.
    pub async fn with_payloads(payloads: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        let rig = Self::start().await;
        for payload in payloads {
            rig.publish(&[], payload).await;
        }
        rig
    }

    /// With `{}` on each of these.
    pub async fn with_subjects(subjects: &[&str]) -> Self {
        let rig = Self::start().await;
        for subject in subjects {
            rig.js.publish(subject, "{}").await;
        }
        rig
    }

    /// As [`Server::of_version`].
    pub async fn on_version(version: &str) -> Option<Self> {
        Some(Self::on(Server::of_version(version, "").await?).await)
    }

    pub async fn on(server: Server) -> Self {
        let js = server.jetstream().await;
        Self::with_streams(server, js).await
    }

    /// A server that needs a login. The rig itself connects as `admin`, who may do anything.
    pub async fn with_users(users: impl IntoIterator<Item = Value>) -> Self {
        let mut all = vec![json!({"user": "admin", "password": "dummy"})];
        all.extend(users);
        let config = format!("authorization {{ users: {} }}", Value::Array(all));
        let server = Server::with_config(&config).await;
        let admin = ConnectOptions::with_user_and_password("admin".into(), "dummy".into());
        let js = JetStream::connect(&server.url(), admin).await;
        Self::with_streams(server, js).await
    }

    async fn with_streams(server: Server, js: JetStream) -> Self {
        js.create_stream(STREAM, &[SUBJECTS]).await;
        js.create_stream(DLQ_STREAM, &[DLQ_SUBJECT]).await;
        Self { server, js }
    }

    /// A config for this server, with an output directory of its own.
    pub fn config(&self) -> Config {
        Config::new(&self.server.url())
    }

    /// The same, with these sections merged in.
    pub fn config_with(&self, sections: Value) -> Config {
        self.config().merge(sections)
    }

    /// Restarts the server and connects afresh, so that no request is lost to a dead socket.
    pub async fn restart_server(&mut self) {
        self.server.restart().await;
        self.js = self.server.jetstream().await;
    }

    pub async fn consumer(&self) -> Option<consumer::Info> {
        self.js.consumer_info(STREAM, CONSUMER).await
    }

    pub async fn dead_letters(&self) -> Vec<StreamMessage> {
        self.js.messages(DLQ_STREAM).await
    }

    /// Waits until the consumer exists and has nothing undelivered or unacknowledged.
    pub async fn wait_until_settled(&self) {
        let is_idle = |info: consumer::Info| info.num_pending == 0 && info.num_ack_pending == 0;
        self.wait_for_consumer("all to be settled", is_idle).await;
    }

    /// Publishes to `orders.new`.
    pub async fn publish(&self, headers: &[(&str, &str)], payload: impl AsRef<[u8]>) {
        let (js, bytes) = (&self.js, payload.as_ref().to_vec());
        js.publish_with_headers("orders.new", headers, bytes).await;
    }

    /// Creates the consumer that [`Config`] names. Its filter is the config's, unless one is given.
    pub async fn create_consumer(&self, settings: Value) {
        let mut all = json!({"filter_subject": SUBJECTS});
        super::config::merge(&mut all, settings);
        self.js.create_consumer(STREAM, CONSUMER, all).await;
    }

    pub async fn delete_consumer(&self) {
        let endpoint = format!("CONSUMER.DELETE.{STREAM}.{CONSUMER}");
        self.js.call(&endpoint, json!({})).await;
    }

    /// The stream sequence up to which everything is acknowledged.
    pub async fn ack_floor(&self) -> u64 {
        self.consumer().await.unwrap().ack_floor.stream_sequence
    }

    /// Waits until the consumer exists and is as wanted.
    pub async fn wait_for_consumer(&self, what: &str, wanted: impl Fn(consumer::Info) -> bool) {
        wait_until(what, async || self.consumer().await.is_some_and(&wanted)).await;
    }

    /// The body of each dead letter.
    pub async fn letter_bodies(&self) -> Vec<Value> {
        let body = |letter: &StreamMessage| serde_json::from_slice(&letter.payload).unwrap();
        self.dead_letters().await.iter().map(body).collect()
    }
}

/// A user for [`Rig::with_users`] with only these permissions, and the password `dummy`.
pub fn user(name: &str, publish: &[&str], subscribe: &[&str]) -> Value {
    let permissions = json!({"publish": {"allow": publish}, "subscribe": {"allow": subscribe}});
    json!({"user": name, "password": "dummy", "permissions": permissions})
}
