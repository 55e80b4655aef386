//! Pulls messages, appends them to one file as they came, syncs it, and only then acknowledges.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::{mem, process, thread};

const BATCH: usize = 1000;
/// Keeps what is on the way below the server's limit for a slow reader.
const MOST_BYTES_A_PULL: usize = 8 << 20;
const OPEN_PULLS: usize = 4;
const COMMIT_MESSAGES: usize = 5000;
const COMMIT_BYTES: usize = 8 << 20;
/// Never in the way: one commit is read, one waits, one is synced, and one's ACKs are in transit.
const MAX_ACK_PENDING: usize = 4 * COMMIT_MESSAGES + OPEN_PULLS * BATCH;

#[derive(Default)]
struct Commit {
    messages: usize,
    bytes: Vec<u8>,
    acks: Vec<u8>,
}

/// The socket's writing side, which pulls and ACKs share.
struct Output<'a>(Mutex<&'a TcpStream>);

impl Output<'_> {
    fn send(&self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        let mut socket = self.0.lock().expect("a thread panicked");
        socket.write_all(bytes.as_ref())
    }
}

/// The stream holds `count` messages, so the last of them ends a commit.
pub fn run(port: u16, stream: &str, consumer: &str, count: usize, file: File) -> io::Result<()> {
    let socket = crate::connect(port)?;
    let output = Output(Mutex::new(&socket));
    let request = |verb: &str, body: String| {
        let length = body.len();
        output.send(format!(
            "PUB $JS.API.CONSUMER.{verb}.{stream}.{consumer} inbox {length}\r\n{body}\r\n"
        ))
    };
    let settings = format!(
        r#"{{"durable_name":"{consumer}","ack_policy":"explicit","max_ack_pending":{MAX_ACK_PENDING}}}"#
    );
    output.send("CONNECT {\"verbose\":false,\"headers\":true}\r\nSUB inbox 1\r\n")?;
    let create = format!(r#"{{"stream_name":"{stream}","config":{settings}}}"#);
    request("CREATE", create)?;
    let pull = |batch: usize| request("MSG.NEXT", format!(r#"{{"batch":{batch}}}"#));
    let (sender, commits) = mpsc::sync_channel(1);
    thread::scope(|threads| {
        threads.spawn(|| {
            if let Err(error) = store(commits, file, &output) {
                eprintln!("{error}");
                process::exit(1);
            }
        });
        read(&socket, &output, pull, count, sender)
    })
}

fn store(commits: Receiver<Commit>, mut file: File, output: &Output<'_>) -> io::Result<()> {
    for commit in commits {
        file.write_all(&commit.bytes)?;
        file.sync_data()?;
        output.send(commit.acks)?;
    }
    Ok(())
}

fn read(
    socket: &TcpStream,
    output: &Output<'_>,
    pull: impl Fn(usize) -> io::Result<()>,
    mut left: usize,
    commits: SyncSender<Commit>,
) -> io::Result<()> {
    let mut input = BufReader::with_capacity(1 << 18, socket);
    let (mut line, mut owed, mut commit) = (String::new(), 0, Commit::default());
    loop {
        line.clear();
        if input.read_line(&mut line)? == 0 || line.starts_with("-ERR") {
            return Err(io::Error::other(format!("the server hung up: {line}")));
        }
        let mut words = line.split_ascii_whitespace();
        match words.next() {
            Some("PING") => output.send("PONG\r\n")?,
            Some("MSG" | "HMSG") => {
                let length = words.next_back().unwrap_or_default().parse::<usize>();
                let length = length.map_err(io::Error::other)?;
                let mut body = (&mut input).take(length as u64 + 2);
                body.read_to_end(&mut commit.bytes)?;
                let batch = if let Some(reply) = words.find(|word| word.starts_with("$JS.ACK.")) {
                    write!(commit.acks, "PUB {reply} 0\r\n\r\n")?;
                    commit.messages += 1;
                    (owed, left) = (owed - 1, left.saturating_sub(1));
                    (MOST_BYTES_A_PULL / length).clamp(1, BATCH)
                } else {
                    // The consumer exists. Its first message tells how large they are.
                    commit.bytes.truncate(commit.bytes.len() - length - 2);
                    1
                };
                while owed + batch <= batch * OPEN_PULLS {
                    pull(batch)?;
                    owed += batch;
                }
            }
            _ => {}
        }
        if left == 0 || commit.messages == COMMIT_MESSAGES || commit.bytes.len() >= COMMIT_BYTES {
            let full = mem::take(&mut commit);
            commits.send(full).map_err(io::Error::other)?;
        }
    }
}
