//! `--columns`, `--sql-exclude-columns`, `--trim-whitespace` and `--mask`.

use serde_json::json;

use super::{IDS, Lab};
use crate::support::{assert_hides, assert_says};

const LOADED_AT: &str = "_ingestr_loaded_at TIMESTAMP WITH TIME ZONE";

async fn with_payloads(payloads: &[&'static str]) -> Lab {
    let lab = Lab::start().await;
    for payload in payloads {
        lab.js.publish("events.a", *payload).await;
    }
    lab
}

#[tokio::test]
async fn columns_are_renamed_converted_added_and_left_out() {
    let lab = with_payloads(&["12.5\n", "null"]).await;
    let flags = "--columns amount:decimal(10,2):data,id::NATS_MSG_ID,note:text \
                 --sql-exclude-columns NATS";
    for strategy in ["", "", "--incremental-strategy merge"] {
        let log = lab.load("", &format!("{flags} {strategy}")).await;
        assert_says(&log, &["note will be NULL in every row"]);
    }
    let columns = format!("amount DECIMAL(10,2), id VARCHAR, note VARCHAR, {LOADED_AT}");
    assert_eq!(lab.columns().await, columns);
    let rows = lab.sql("SELECT amount, id, note FROM dest.events ORDER BY 1");
    assert_eq!(
        rows.await,
        json!([["12.50", IDS[0], null], [null, IDS[1], null]])
    );
}

#[tokio::test]
async fn a_value_that_does_not_fit_its_new_type_fails_the_load_and_is_not_shown() {
    let lab = with_payloads(&["1", "hunter2"]).await;
    let run = lab.ingest("", "--columns data:int").exits_with(1).await;
    assert_says(&run.log(), &["the column data is not a number"]);
    assert_hides(&run.log(), "hunter2");
}

#[tokio::test]
async fn text_is_trimmed_before_it_is_masked_and_json_is_left_alone() {
    let lab = with_payloads(&["  ann.lee@example.com ", r#"{"a": " b "}"#]).await;
    let query = "SELECT data::VARCHAR FROM dest.events ORDER BY nats->>'stream_sequence'";
    lab.load("", "--trim-whitespace").await;
    let trimmed = json!([[r#""ann.lee@example.com""#], [r#"{"a": " b "}"#]]);
    assert_eq!(lab.sql(query).await, trimmed);

    let flags = "--trim-whitespace --mask data:email";
    let merge = format!("{flags} --incremental-strategy merge");
    lab.assert_fails(&merge, 1, "is JSON, and --mask").await;
    lab.load("", flags).await;
    let masked = json!([["a*****e@example.com"], [r#"{"********"}"#]]);
    assert_eq!(lab.sql(query).await, masked);
}

#[tokio::test]
async fn a_line_break_after_json_changes_no_converted_trimmed_or_masked_value() {
    let payloads = ["\"ann\"", "\"ann\"\n", "42", "42\r\n", "[1]", "[1]\n"];
    let lab = with_payloads(&payloads).await;
    for flags in [
        "--columns data:text",
        "--trim-whitespace",
        "--mask data:md5",
    ] {
        lab.load("", flags).await;
        let counts = lab.sql("SELECT count(*) FROM dest.events GROUP BY data::VARCHAR");
        assert_eq!(counts.await, json!([[2], [2], [2]]), "{flags}");
    }
}

#[tokio::test]
async fn a_streaming_mask_hides_the_whole_envelope_and_no_byte_of_the_file_tells() {
    let lab = with_payloads(&[r#"{"to":"a@b.c","pin":"hunter2"}"#]).await;
    let flags = "--stream --flush-interval 50ms --dest-uri sqlite:///masked.db --dest-table t \
                 --columns body::data --mask body:email --sql-exclude-columns _ingestr_order";
    let mut run = lab.ingest("", flags).spawn();
    lab.wait_until_acknowledged("ingestr_EVENTS", 1).await;
    assert_eq!(run.terminate().await, Some(0));

    let file = lab.folder.path().join("masked.db");
    let bytes = std::fs::read(&file).unwrap();
    assert_hides(&String::from_utf8_lossy(&bytes), "hunter2");
    let database = rusqlite::Connection::open(file).unwrap();
    let row = database.query_row("SELECT msg_id, trim(body, '{\"}*') FROM t", [], |row| {
        Ok((row.get::<_, String>(0)?, row.get::<_, String>(1)?))
    });
    assert_eq!(row.unwrap(), (IDS[0].to_owned(), String::new()));
}

#[tokio::test]
async fn a_recreated_stream_is_told_by_the_load_time_where_the_rows_name_no_message() {
    let lab = Lab::with_events(2).await;
    lab.load("", "--mask nats:redact").await;
    lab.recreate_stream().await;
    for _ in 0..2 {
        lab.js.publish("events.a", "{}").await;
    }
    let merge = "--mask nats:redact --incremental-strategy merge";
    lab.assert_fails(merge, 1, "re-created").await;
    lab.assert_fails("--mask nats:redact", 2, "a replace would delete them")
        .await;
    let rows = lab.sql("SELECT data->>'id', nats FROM dest.events ORDER BY 1");
    assert_eq!(rows.await, json!([["1", "REDACTED"], ["2", "REDACTED"]]));
}

#[tokio::test]
async fn a_recreated_stream_is_told_also_by_a_late_batch_or_by_rows_without_a_load_time() {
    for (first_run, later) in [
        ("", "--mask nats:redact"),
        ("--no-load-timestamp", "--sql-exclude-columns nats"),
    ] {
        // The old rows come after the first commit of the new stream.
        let cap = json!({"subjects": ["events.>"], "consumer_limits": {"max_ack_pending": 2}});
        let lab = Lab::with_events(5).await;
        lab.js.call("STREAM.PURGE.EVENTS", json!({"seq": 5})).await;
        lab.load("", &format!("{later} {first_run}")).await;
        lab.js.recreate_stream("EVENTS", cap).await;
        for _ in 0..5 {
            lab.js.publish("events.a", "{}").await;
        }
        lab.assert_fails(later, 2, "a replace would delete them")
            .await;
        let merge = format!("{later} --incremental-strategy merge");
        lab.assert_fails(&merge, 1, "was re-created").await;
        let kept = lab.sql("SELECT max(data->>'id') FROM dest.events").await;
        assert_eq!(kept, json!([["5"]]));
    }
}

#[tokio::test]
async fn flags_that_leave_no_sign_of_a_recreated_stream_are_refused_where_rows_are_matched() {
    let lab = Lab::with_events(1).await;
    for flags in [
        "--no-load-timestamp --mask nats:redact --incremental-strategy merge",
        "--sql-exclude-columns nats,_ingestr_loaded_at --incremental-strategy append",
        "--no-load-timestamp --columns data:text --stream",
    ] {
        lab.assert_fails(flags, 2, "Keep one of the two").await;
    }
    assert!(!lab.file().exists());
    let replace = "--no-load-timestamp --sql-exclude-columns nats";
    lab.load("", replace).await;
    lab.assert_fails(replace, 2, "a replace would delete them")
        .await;
}

#[tokio::test]
async fn a_flag_that_would_not_hide_what_it_names_or_would_lose_rows_is_refused() {
    let lab = Lab::start().await;
    for (flags, words) in [
        ("--mask email:hash", "\"email\" is not one of data, nats,"),
        ("--columns email:text --mask email:hash", "is not one of"),
        ("--columns a::data --mask data:hash", "is not one of a,"),
        ("--sql-exclude-columns email", "\"email\" is not one of"),
        ("--mask nats_msg_id:hash", "follows from those of other"),
        ("--mask data:uuid", "uuid is not supported"),
        ("--mask data:hunter2", "the algorithm must be one of"),
        ("--mask data:hmac:a,hunter2", "must be column:algorithm"),
        ("--mask data:partial:x", "takes a whole number"),
        ("--mask data:hash --mask data:md5", "has two masks"),
        ("--stream --mask data:round", "holds a JSON object"),
        ("--mask data:stars --primary-key data", "is in the key"),
        ("--sql-exclude-columns nats_msg_id", "is the key"),
        ("--columns nats:int", "cannot become integer"),
        ("--columns data:timestamp_ntz", "is not supported"),
        ("--columns nats::data", "two columns the name nats"),
    ] {
        let run = lab.ingest("", flags).exits_with(2).await;
        assert_says(&run.stderr, &[words]);
        assert_hides(&run.log(), "hunter2");
    }
    assert!(!lab.file().exists());
}
