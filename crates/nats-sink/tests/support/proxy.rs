//! A loopback proxy in front of a test's server, which the test can watch and cut.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;
use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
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

/// What becomes of a database's next `COMMIT`. Each trap springs once.
#[derive(Default)]
pub struct CommitTraps {
    /// It reaches the server, and its answer does not come back.
    pub lose: AtomicBool,
    /// It does not reach the server, which keeps the connection and its locks.
    pub swallow: AtomicBool,
}

pub struct Proxy {
    pub port: u16,
    pub next_commit: Arc<CommitTraps>,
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
        let next_commit = Arc::<CommitTraps>::default();
        let (mut task, seen, traps) = (JoinSet::new(), openings.clone(), next_commit.clone());
        task.spawn(async move {
            let mut connections = JoinSet::new();
            for index in 0.. {
                let (client, _) = listener.accept().await.unwrap();
                seen.lock().push(String::new());
                let seen = seen.clone();
                let record = move |opening| seen.lock()[index] = opening;
                connections.spawn(serve(client, target, modes.clone(), traps.clone(), record));
            }
        });
        Self {
            port,
            next_commit,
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
        self.openings.lock().clone()
    }
}

async fn serve(
    mut client: TcpStream,
    target: u16,
    mut modes: watch::Receiver<Mode>,
    traps: Arc<CommitTraps>,
    record: impl FnOnce(String),
) {
    tokio::select! {
        biased;
        _ = modes.wait_for(|mode| *mode != Mode::Passing) => {}
        _ = carry(&mut client, target, &traps, record) => return,
    }
    let _ = modes.wait_for(|mode| *mode != Mode::Frozen).await;
}

async fn carry(
    client: &mut TcpStream,
    port: u16,
    traps: &CommitTraps,
    record: impl FnOnce(String),
) -> io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
        (client.split(), server.split());
    let is_committing = AtomicBool::new(false);
    let requests = async {
        let mut record = Some(record);
        let mut buffer = vec![0; 1 << 16];
        while let count @ 1.. = from_client.read(&mut buffer).await? {
            if let Some(record) = record.take() {
                record(String::from_utf8_lossy(&buffer[..count]).into_owned());
            }
            let is_commit = count < 64 && buffer[..count].windows(6).any(|it| it == b"COMMIT");
            if is_commit && traps.swallow.swap(false, SeqCst) {
                return std::future::pending().await;
            }
            if is_commit && traps.lose.swap(false, SeqCst) {
                is_committing.store(true, SeqCst);
            }
            to_server.write_all(&buffer[..count]).await?;
        }
        Ok(())
    };
    let answers = async {
        let mut buffer = vec![0; 1 << 16];
        while let count @ 1.. = from_server.read(&mut buffer).await?
            && !is_committing.load(SeqCst)
        {
            to_client.write_all(&buffer[..count]).await?;
        }
        Ok(())
    };
    tokio::select! {
        ended = requests => ended,
        ended = answers => ended,
    }
}
