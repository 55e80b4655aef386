use std::fs;
use std::os::unix::fs::symlink;
use std::sync::Arc;

use nats_sink_model::record::Record;
use nats_sink_model::sink::suite::Destination;
use nats_sink_model::sink::{Outcome, WriteError};

use super::Output;

fn one(sequence: u64) -> [Arc<Record>; 1] {
    [Arc::new(Record::sample(sequence, "a", "1"))]
}

fn assert_retry(outcome: &Outcome, words: &str) {
    let says_so = matches!(outcome, Outcome::Retry(reason) if reason.as_str().contains(words));
    assert!(says_so, "{outcome:?}");
}

#[tokio::test]
async fn a_blocked_subject_holds_up_no_other() {
    let output = Output::new("{}");
    fs::create_dir(&output.root).unwrap();
    fs::write(output.root.join("a"), "").unwrap();
    let outcomes = output
        .write([&Record::sample(1, "a", "1"), &Record::sample(2, "b", "2")])
        .await;
    assert_retry(&outcomes[0], "move away the file");
    assert_eq!(outcomes[1], Outcome::Stored);
}

#[tokio::test]
async fn a_directory_that_was_collected_is_made_again() {
    let output = Output::new("{}");
    let sink = output.open();
    sink.write(&one(1)).await.unwrap();
    fs::rename(&output.root, output.root.with_file_name("collected")).unwrap();
    assert_eq!(sink.write(&one(2)).await, Ok(vec![Outcome::Stored]));
    assert!(
        output
            .only_file()
            .ends_with("a/EVENTS-00000000000000000002.json")
    );
}

#[tokio::test]
async fn without_create_directory_the_sink_waits_for_the_root() {
    let output = Output::new(r#"{"create_directory": false}"#);
    let sink = output.open();
    for error in [sink.check().await.err(), sink.write(&one(1)).await.err()] {
        let Some(WriteError::Misconfigured(reason)) = error else {
            panic!("{error:?}");
        };
        assert!(reason.as_str().contains("create_directory"), "{reason}");
    }
    fs::create_dir(&output.root).unwrap();
    assert_eq!(sink.write(&one(1)).await, Ok(vec![Outcome::Stored]));
}

#[tokio::test]
async fn a_link_is_followed_only_inside_the_root() {
    let output = Output::new("{}");
    fs::create_dir_all(output.root.join("inside")).unwrap();
    symlink("inside", output.root.join("a")).unwrap();
    symlink("..", output.root.join("b")).unwrap();
    let outcomes = output
        .write([&Record::sample(1, "a", "1"), &Record::sample(2, "b", "2")])
        .await;
    assert_eq!(outcomes[0], Outcome::Stored);
    assert_retry(&outcomes[1], "leads out of");
    assert_eq!(
        fs::read_dir(output.root.parent().unwrap()).unwrap().count(),
        1
    );
}
