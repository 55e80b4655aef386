//! A loopback proxy between a sink and its test's database, which the test can cut.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

pub struct Cable {
    pub port: u16,
    is_cut: watch::Sender<bool>,
    /// The next `COMMIT` reaches the server, and its answer does not come back.
    pub loses_next_commit: Arc<AtomicBool>,
    /// The next `COMMIT` does not reach the server, which keeps the connection and its locks.
    pub swallows_next_commit: Arc<AtomicBool>,
    _task: JoinSet<()>,
}

impl Cable {
    pub async fn to(server_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let (is_cut, cuts) = watch::channel(false);
        let loses_next_commit = Arc::new(AtomicBool::new(false));
        let swallows_next_commit = Arc::new(AtomicBool::new(false));
        let traps = [&loses_next_commit, &swallows_next_commit].map(Arc::clone);
        let mut task = JoinSet::new();
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                let (mut cuts, traps) = (cuts.clone(), traps.clone());
                connections.spawn(async move {
                    tokio::select! {
                        biased;
                        _ = cuts.wait_for(|is_cut| *is_cut) => {}
                        _ = carry(client, server_port, &traps) => {}
                    }
                });
            }
        });
        Self {
            port,
            is_cut,
            loses_next_commit,
            swallows_next_commit,
            _task: task,
        }
    }

    pub fn set_cut(&self, is_cut: bool) {
        self.is_cut.send_replace(is_cut);
    }
}

async fn carry(mut client: TcpStream, port: u16, traps: &[Arc<AtomicBool>; 2]) -> io::Result<()> {
    let [loses, swallows] = traps;
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
        (client.split(), server.split());
    let is_committing = AtomicBool::new(false);
    let requests = async {
        let mut buffer = vec![0; 1 << 16];
        while let count @ 1.. = from_client.read(&mut buffer).await? {
            let is_commit = count < 64 && buffer[..count].windows(6).any(|it| it == b"COMMIT");
            if is_commit && swallows.swap(false, Ordering::SeqCst) {
                return std::future::pending().await;
            }
            if is_commit && loses.swap(false, Ordering::SeqCst) {
                is_committing.store(true, Ordering::SeqCst);
            }
            to_server.write_all(&buffer[..count]).await?;
        }
        Ok(())
    };
    let answers = async {
        let mut buffer = vec![0; 1 << 16];
        while let count @ 1.. = from_server.read(&mut buffer).await?
            && !is_committing.load(Ordering::SeqCst)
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
