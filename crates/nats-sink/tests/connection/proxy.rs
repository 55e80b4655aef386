//! A loopback proxy in front of a test's server, which the test can watch and cut.

use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Passing,
    /// Hangs up on everyone.
    Cut,
    /// Keeps connections open and moves no bytes, as a dead network does.
    Frozen,
}

pub struct Proxy {
    pub port: u16,
    mode: watch::Sender<Mode>,
    /// For each connection, the start of what the client sent.
    openings: Arc<Mutex<Vec<String>>>,
    _task: JoinSet<()>,
}

impl Proxy {
    /// `url` is that of a server on the loopback address.
    pub async fn to(url: &str) -> Self {
        let target: u16 = url.rsplit(':').next().unwrap().parse().unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let (mode, modes) = watch::channel(Mode::Passing);
        let openings = Arc::new(Mutex::new(Vec::new()));
        let (mut task, seen) = (JoinSet::new(), openings.clone());
        task.spawn(async move {
            let mut connections = JoinSet::new();
            for index in 0.. {
                let (client, _) = listener.accept().await.unwrap();
                seen.lock().unwrap().push(String::new());
                let seen = seen.clone();
                let record = move |opening| seen.lock().unwrap()[index] = opening;
                connections.spawn(serve(client, target, modes.clone(), record));
            }
        });
        Self {
            port,
            mode,
            openings,
            _task: task,
        }
    }

    pub fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.port)
    }

    pub fn set(&self, mode: Mode) {
        self.mode.send_replace(mode);
    }

    pub fn openings(&self) -> Vec<String> {
        self.openings.lock().unwrap().clone()
    }
}

async fn serve(
    mut client: TcpStream,
    target: u16,
    mut modes: watch::Receiver<Mode>,
    record: impl FnOnce(String),
) {
    let pass = async {
        let mut server = TcpStream::connect(("127.0.0.1", target)).await?;
        let (mut from_client, mut to_client) = client.split();
        let (mut from_server, mut to_server) = server.split();
        let upwards = async {
            let mut opening = Vec::with_capacity(8192);
            from_client.read_buf(&mut opening).await?;
            record(String::from_utf8_lossy(&opening).into_owned());
            to_server.write_all(&opening).await?;
            tokio::io::copy(&mut from_client, &mut to_server).await
        };
        tokio::select! {
            ended = upwards => ended,
            ended = tokio::io::copy(&mut from_server, &mut to_client) => ended,
        }
    };
    tokio::select! {
        biased;
        _ = modes.wait_for(|mode| *mode != Mode::Passing) => {}
        _ = pass => return,
    }
    let _ = modes.wait_for(|mode| *mode != Mode::Frozen).await;
}
