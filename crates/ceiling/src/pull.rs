//! A bare pull and ACK, which stores nothing: the most that the NATS server gives one consumer.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};

const BATCH: usize = 1000;
/// Keeps what is on the way below the server's limit for a slow reader.
const MOST_BYTES_A_PULL: usize = 8 << 20;
const OPEN_PULLS: usize = 4;

pub fn run(port: u16, stream: &str, consumer: &str) -> io::Result<()> {
    let socket = crate::connect(port)?;
    let mut input = BufReader::with_capacity(1 << 18, &socket);
    let mut output = BufWriter::with_capacity(1 << 16, &socket);
    let request = |verb: &str, body: String| {
        let length = body.len();
        format!("PUB $JS.API.CONSUMER.{verb}.{stream}.{consumer} inbox {length}\r\n{body}\r\n")
    };
    let pull = |batch: usize| request("MSG.NEXT", format!(r#"{{"batch":{batch}}}"#));
    let settings = format!(
        r#"{{"durable_name":"{consumer}","ack_policy":"explicit","max_ack_pending":{}}}"#,
        2 * BATCH * OPEN_PULLS
    );
    let create = format!(r#"{{"stream_name":"{stream}","config":{settings}}}"#);
    output.write_all(b"CONNECT {\"verbose\":false,\"headers\":true}\r\nSUB inbox 1\r\n")?;
    output.write_all(request("CREATE", create).as_bytes())?;
    let (mut line, mut owed) = (String::new(), 0);
    loop {
        if !input.buffer().contains(&b'\n') {
            output.flush()?;
        }
        line.clear();
        if input.read_line(&mut line)? == 0 || line.starts_with("-ERR") {
            return Err(io::Error::other(format!("the server hung up: {line}")));
        }
        let mut words = line.split_ascii_whitespace();
        match words.next() {
            Some("PING") => output.write_all(b"PONG\r\n")?,
            Some("MSG" | "HMSG") => {
                let length = words.next_back().unwrap_or_default().parse::<usize>();
                let length = length.map_err(io::Error::other)?;
                io::copy(&mut (&mut input).take(length as u64 + 2), &mut io::sink())?;
                let batch = match words.find(|word| word.starts_with("$JS.ACK.")) {
                    Some(reply) => {
                        write!(output, "PUB {reply} 0\r\n\r\n")?;
                        owed -= 1;
                        (MOST_BYTES_A_PULL / length).clamp(1, BATCH)
                    }
                    // The consumer exists. Its first message tells how large they are.
                    None => 1,
                };
                while owed + batch <= batch * OPEN_PULLS {
                    output.write_all(pull(batch).as_bytes())?;
                    output.flush()?;
                    owed += batch;
                }
            }
            _ => {}
        }
    }
}
