use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::{Command, JetStream, Process, obtain, obtain_or_skip};

/// A nats-server with JetStream on a loopback port that it chose itself, so no test can race for it.
pub struct Server {
    pub process: Process,
    executable: PathBuf,
    port: u16,
    directory: TempDir,
}

impl Server {
    pub async fn start() -> Self {
        Self::with_config("").await
    }

    /// `config` is in nats-server's own format. A WebSocket listener takes
    /// `websocket { host: 127.0.0.1, port: -1, no_tls: true }`.
    pub async fn with_config(config: &str) -> Self {
        Self::launch(obtain(&["nats-server"]), config).await
    }

    /// Exactly this minor version, such as "2.9" or "2.15". `None` where this system has no
    /// package of it; the skip has then been announced, and the test should return.
    pub async fn of_version(version: &str, config: &str) -> Option<Self> {
        let executable = obtain_or_skip(&["nats-server", version])?;
        Some(Self::launch(executable, config).await)
    }

    async fn launch(executable: PathBuf, config: &str) -> Self {
        let directory = TempDir::new().unwrap();
        let config = format!("host: 127.0.0.1\n{config}\n");
        fs::write(directory.path().join("server.conf"), config).unwrap();
        let mut process = spawn(&executable, &directory, "-1").await;
        let listening = process
            .wait_for_log("Listening for client connections")
            .await;
        let port = listening.rsplit(':').next().unwrap().parse().unwrap();
        Self {
            process,
            executable,
            port,
            directory,
        }
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.port)
    }

    pub async fn websocket_url(&mut self) -> String {
        self.address_for("websocket").await
    }

    /// Where it listens for a kind of peer, such as `leafnode` or `route`.
    pub async fn address_for(&mut self, kind: &str) -> String {
        let start = format!("Listening for {kind}");
        let line = self.process.wait_for_log(&start).await;
        line.rsplit(' ').next().unwrap().to_owned()
    }

    /// The config that makes another server a leaf of this one.
    pub async fn leaf_config(&mut self) -> String {
        let address = self.address_for("leafnode").await;
        format!("leafnodes {{ remotes: [{{ url: \"nats://{address}\" }}] }}")
    }

    /// Waits until this leaf reaches the JetStream domain `hub`.
    pub async fn wait_for_hub(&self) {
        let client = self.jetstream().await.context.client();
        let is_linked = async || client.request("$JS.hub.API.INFO", "".into()).await.is_ok();
        super::wait_until("the leaf's link", is_linked).await;
    }

    /// Connects without credentials. Otherwise use [`JetStream::connect`].
    pub async fn jetstream(&self) -> JetStream {
        JetStream::connect(&self.url(), async_nats::ConnectOptions::new()).await
    }

    /// The folder in which the server keeps a stream and its consumers.
    pub fn stream_folder(&self, stream: &str) -> PathBuf {
        self.directory
            .path()
            .join("jetstream/$G/streams")
            .join(stream)
    }

    /// A clean shutdown. For a crash, use `process.kill()`.
    pub async fn stop(&mut self) {
        self.process.terminate().await;
    }

    /// Starts again with the same client port and store, after stopping if it still runs.
    pub async fn restart(&mut self) {
        if self.process.is_running() {
            self.stop().await;
        }
        self.process = spawn(&self.executable, &self.directory, &self.port.to_string()).await;
    }
}

async fn spawn(executable: &Path, directory: &TempDir, port: &str) -> Process {
    let mut process = Command::new(executable)
        .args(["--config", "server.conf", "--port", port])
        .args(["--jetstream", "--store_dir"])
        .arg(directory.path())
        .current_dir(directory)
        .spawn();
    process.wait_for_log("Server is ready").await;
    process
}
