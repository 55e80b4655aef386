use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;

use flate2::read::GzDecoder;
use nats_sink_model::json::{Style, WriteJson};
use nats_sink_model::record::{Labels, Record};

use super::Output;

#[tokio::test]
async fn a_record_is_one_private_line_with_the_payload_as_sent() {
    let output = Output::new(r#"{"include_metadata": false}"#);
    let mut record = Record::sample(7, "a/b", r#"{"z":0.10,"a":1E2}"#);
    record.labels = Labels::parse("x;y");
    record.headers = [("X-Tag", "1"), ("X-Tag", "2")].into_iter().collect();
    output.write([&record]).await;
    let path = output.only_file();
    assert_eq!(
        path,
        output.root.join("a_b/EVENTS-00000000000000000007.json")
    );
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let expected = [
        r#"{"classification":null,"consumer":"sample","consumer_sequence":7,"custody":null,"#,
        r#""idempotency_key":"stream-sequence:EVENTS:7","#,
        r#""identity":{"payload_omitted":false,"timestamp_epoch_ns":1767225600007000000},"#,
        r#""labels":"x;y","labels_list":["x","y"],"message_id":null,"mission_metadata":null,"#,
        r#""payload":{"z":0.10,"a":1E2},"payload_info":{"original_format":"json","sha256":""#,
        &record.sent_sha256().to_string(),
        r#"","size_bytes":18,"wrapped":false},"priority":null,"#,
        r#""schema":"nats_sinks.file.message.v1","schema_version":1,"security_labels":null,"#,
        r#""storage":{"duplicate_policy":"skip_existing","key_strategy":"stream_sequence","#,
        r#""mode":"one_file_per_message","payload_exact":true},"#,
        r#""stream":"EVENTS","stream_sequence":7,"subject":"a/b"}"#,
        "\n",
    ];
    assert_eq!(fs::read_to_string(path).unwrap(), expected.concat());
}

#[tokio::test]
async fn repeated_headers_keep_all_their_values() {
    let output = Output::new("{}");
    let (plain, mut tagged) = (Record::sample(1, "a", "1"), Record::sample(2, "a", "2"));
    tagged.headers = [("X-Tag", "1"), ("X-Tag", "2"), ("Y", "3")]
        .into_iter()
        .collect();
    output.write([&plain, &tagged]).await;
    let documents = output.documents();
    assert_eq!(documents[0].get("repeated_headers"), None);
    let repeated = documents[1].get("repeated_headers").unwrap();
    assert_eq!(repeated.to_string(), r#"{"X-Tag":["1","2"]}"#);
    let keys = documents[1].as_object().unwrap().keys();
    assert!(keys.is_sorted() && documents[1].get("identity").is_none());
}

#[tokio::test]
async fn gzip_holds_the_same_text_and_no_time() {
    let output =
        Output::new(r#"{"compression": "gzip", "pretty": true, "include_metadata": false}"#);
    output.write([&Record::sample(1, "a", "[1]")]).await;
    let bytes = fs::read(output.only_file()).unwrap();
    assert_eq!(bytes[4..8], [0; 4]);
    let mut text = String::new();
    GzDecoder::new(bytes.as_slice())
        .read_to_string(&mut text)
        .unwrap();
    let document = super::Json::parse(text.as_bytes()).unwrap();
    assert_eq!(text, document.to_json(Style::CANONICAL.pretty(true)) + "\n");
}
