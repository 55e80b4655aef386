use async_nats::jetstream::consumer;
use async_nats::jetstream::message::StreamMessage;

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

    pub async fn on(server: Server) -> Self {
        let js = server.jetstream().await;
        js.create_stream(STREAM, &[SUBJECTS]).await;
        js.create_stream(DLQ_STREAM, &[DLQ_SUBJECT]).await;
        Self { server, js }
    }

    /// A config for this server, with an output directory of its own.
    pub fn config(&self) -> Config {
        Config::new(&self.server.url())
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
        wait_until("every message to be settled", async || {
            let info = self.consumer().await;
            info.is_some_and(|info| info.num_pending == 0 && info.num_ack_pending == 0)
        })
        .await;
    }
}
