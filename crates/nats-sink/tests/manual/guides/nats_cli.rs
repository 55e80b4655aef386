//! Stands in for the few commands of the NATS CLI that the guides show, in exactly those forms.

use serde_json::json;

use crate::support::JetStream;

pub async fn run(js: &JetStream, arguments: &[&str]) {
    match *arguments {
        ["stream", "add", name, "--subjects", subjects, "--defaults"] => {
            js.create_stream(name, &[subjects]).await;
        }
        ["stream", "rm", name, "--force"] => {
            js.context.delete_stream(name).await.unwrap();
        }
        ["pub", subject, body] => {
            js.publish(subject, body.to_owned()).await;
        }
        ["kv", "add", bucket] => {
            let settings = json!({
                "subjects": [format!("$KV.{bucket}.>")], "max_msgs_per_subject": 1,
                "discard": "new", "deny_delete": true, "allow_rollup_hdrs": true, "allow_direct": true,
            });
            let stream = format!("KV_{bucket}");
            js.create_stream_with(&stream, settings).await;
        }
        ["kv", "put", bucket, key, value] => {
            let subject = format!("$KV.{bucket}.{key}");
            js.publish(&subject, value.to_owned()).await;
        }
        ["kv", "del", bucket, key, "--force"] => {
            let (subject, marker) = (format!("$KV.{bucket}.{key}"), [("KV-Operation", "DEL")]);
            js.publish_with_headers(&subject, &marker, "").await;
        }
        _ => panic!("nothing stands in for nats {arguments:?}"),
    }
}
