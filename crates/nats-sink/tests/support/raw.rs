use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::{Rig, STREAM, wait_until};

/// A subject and a header block.
pub type RawMessage<'a> = (&'a [u8], &'a [u8]);

/// Publishes without a library, which would refuse or tidy them.
pub async fn publish_raw(rig: &Rig, messages: &[RawMessage<'_>], payload: &str) {
    let last_sequence = async || rig.js.stream_state(STREAM).await.last_sequence;
    let expected = last_sequence().await + messages.len() as u64;
    let mut wire = b"CONNECT {\"verbose\":false,\"pedantic\":false,\"headers\":true}\r\n".to_vec();
    for (subject, headers) in messages {
        let sizes = format!(" {} {}\r\n", headers.len(), headers.len() + payload.len());
        let line = [b"HPUB ", *subject, sizes.as_bytes()].concat();
        wire.extend([&line[..], headers, payload.as_bytes(), b"\r\n"].concat());
    }
    let socket = TcpStream::connect(("127.0.0.1", rig.server.port())).await;
    let mut socket = BufReader::new(socket.unwrap());
    socket.read_line(&mut String::new()).await.unwrap();
    socket.write_all(&wire).await.unwrap();
    let is_stored = async || last_sequence().await == expected;
    wait_until("the stream to take them", is_stored).await;
}
