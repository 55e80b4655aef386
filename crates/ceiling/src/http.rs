//! Just enough HTTP/1.1 for both ends: kept connections, and bodies of a stated length.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

const BUFFER_BYTES: usize = 1 << 16;

/// A request or a response.
#[derive(Default)]
struct Message {
    bytes: Vec<u8>,
    key: String,
    is_last: bool,
}

impl Message {
    /// False at the end of the input.
    fn read(&mut self, input: &mut impl BufRead) -> io::Result<bool> {
        self.bytes.clear();
        self.key.clear();
        self.is_last = false;
        let mut length = 0;
        loop {
            let start = self.bytes.len();
            if input.read_until(b'\n', &mut self.bytes)? == 0 {
                return Ok(false);
            }
            let line = String::from_utf8_lossy(&self.bytes[start..]);
            let (name, value) = line.split_once(':').unwrap_or_default();
            if name.eq_ignore_ascii_case("content-length") {
                length = value.trim().parse().map_err(io::Error::other)?;
            } else if name.eq_ignore_ascii_case("idempotency-key") {
                self.key.push_str(value.trim());
            } else if name.eq_ignore_ascii_case("connection") {
                self.is_last = value.trim().eq_ignore_ascii_case("close");
            } else if line == "\r\n" {
                return Ok(input.take(length).read_to_end(&mut self.bytes)? as u64 == length);
            }
        }
    }
}

/// The messages that stand one after another in `text`.
pub fn split(mut text: &[u8]) -> io::Result<Vec<Vec<u8>>> {
    let (mut message, mut all) = (Message::default(), Vec::new());
    while message.read(&mut text)? {
        all.push(message.bytes.clone());
    }
    Ok(all)
}

/// Goes round `requests` until it has sent `count`, and fails at any answer but a success.
pub fn send(port: u16, requests: &[Vec<u8>], count: usize, connections: usize) -> io::Result<()> {
    let next = AtomicUsize::new(0);
    crate::side_by_side(connections, |_| {
        let socket = crate::connect(port)?;
        let (mut input, mut answer) = (BufReader::new(&socket), Message::default());
        while let number = next.fetch_add(1, Ordering::Relaxed)
            && number < count
        {
            (&socket).write_all(&requests[number % requests.len()])?;
            if !answer.read(&mut input)? || !answer.bytes.starts_with(b"HTTP/1.1 2") {
                return Err(io::Error::other(String::from_utf8_lossy(&answer.bytes)));
            }
        }
        Ok(())
    })
}

#[derive(Default)]
struct Received {
    requests: usize,
    keys: HashSet<String>,
    first: Vec<u8>,
}

/// A GET tells what came since the one before: requests, distinct keys, and the first request.
pub fn receive(port: u16) -> io::Result<()> {
    let received = Mutex::new(Received::default());
    let received = || received.lock().expect("a thread panicked");
    crate::serve(port, |mut socket| {
        let mut input = BufReader::with_capacity(BUFFER_BYTES, socket);
        let mut request = Message::default();
        while !request.is_last && request.read(&mut input)? {
            if request.bytes.starts_with(b"GET ") {
                let so_far = std::mem::take(&mut *received());
                let (requests, keys) = (so_far.requests, so_far.keys.len());
                write!(socket, "HTTP/1.0 200 OK\r\n\r\n{requests} {keys} ")?;
                return socket.write_all(&so_far.first);
            }
            let mut so_far = received();
            so_far.requests += 1;
            so_far.keys.insert(request.key.clone());
            if so_far.first.is_empty() {
                so_far.first.clone_from(&request.bytes);
            }
            drop(so_far);
            socket.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")?;
        }
        Ok(())
    })
}
