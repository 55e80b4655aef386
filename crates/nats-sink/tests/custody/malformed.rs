//! `verify --against-stream` reads a malformed message as the worker did.

use std::fs;

use super::{STREAM_TOO, drain, verify};
use crate::support::{Rig, files_under, publish_raw};

#[tokio::test]
async fn a_record_whose_headers_or_subject_are_malformed_is_not_called_altered() {
    let rig = Rig::start().await;
    for (subject, line) in [
        (&b"orders.new"[..], &b"City: z\xfcrich"[..]),
        (b"orders.new", b"Folded: one\r\n two"),
        (b"orders.new", b"no colon"),
        (b"orders.z\xfcrich", b"A: 1"),
    ] {
        let block = [b"NATS/1.0\r\nOther: as-sent\r\n", line, b"\r\n\r\n"].concat();
        publish_raw(&rig, &[(subject, &block)], "{}").await;
    }
    let config = rig.config();
    drain(&config).await;
    let verdict = verify(&config, &STREAM_TOO).await;
    verdict.finds(&[]).counts("matched", 4);
    for file in files_under(&config.output()) {
        let text = fs::read_to_string(&file).unwrap();
        fs::write(file, text.replace("as-sent", "altered")).unwrap();
    }
    let all = ["altered 1", "altered 2", "altered 3", "altered 4"];
    verify(&config, &STREAM_TOO).await.finds(&all);
}
