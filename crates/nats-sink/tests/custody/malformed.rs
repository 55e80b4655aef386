//! `verify --against-stream` reads a malformed message as the worker did.

use std::fs;

use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use super::{STREAM_TOO, drain, verify};
use crate::support::{Rig, STREAM, files_under, wait_until};

#[tokio::test]
async fn a_record_whose_headers_or_subject_are_malformed_is_not_called_altered() {
    let rig = Rig::start().await;
    let mut wire = b"CONNECT {\"headers\":true,\"verbose\":false}\r\n".to_vec();
    for (subject, line) in [
        (&b"orders.new"[..], &b"City: z\xfcrich"[..]),
        (b"orders.new", b"Folded: one\r\n two"),
        (b"orders.new", b"no colon"),
        (b"orders.z\xfcrich", b"A: 1"),
    ] {
        let block = [b"NATS/1.0\r\nOther: as-sent\r\n", line, b"\r\n\r\n"].concat();
        let sizes = format!(" {} {}\r\n", block.len(), block.len() + 2);
        wire.extend([b"HPUB ", subject, sizes.as_bytes(), &block, b"{}\r\n"].concat());
    }
    let mut socket = TcpStream::connect(("127.0.0.1", rig.server.port()))
        .await
        .unwrap();
    socket.write_all(&wire).await.unwrap();
    wait_until("all to be published", async || {
        let stream = rig.js.context.get_stream(STREAM).await.unwrap();
        stream.cached_info().state.messages == 4
    })
    .await;
    let config = rig.config();
    drain(&config).await;
    verify(&config, &STREAM_TOO)
        .await
        .finds(&[])
        .counts("matched", 4);
    for file in files_under(&config.output()) {
        let text = fs::read_to_string(&file).unwrap();
        fs::write(file, text.replace("as-sent", "altered")).unwrap();
    }
    let all = ["altered 1", "altered 2", "altered 3", "altered 4"];
    verify(&config, &STREAM_TOO).await.finds(&all);
}
