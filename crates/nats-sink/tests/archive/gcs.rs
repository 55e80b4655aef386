//! Archives in Google Cloud Storage, on a recorder that also plays the metadata server.

use std::collections::HashSet;

use nats_sink_net::recorder::{Recorder, Reply};
use serde_json::json;

use super::in_folder;
use crate::support::{Rig, assert_hides, assert_says};

#[tokio::test]
async fn a_worker_logs_in_as_its_machine_commits_and_says_that_this_is_untested() {
    const NOTE: &str = "not tested against the real service: Google Cloud Storage";
    let mut keys = HashSet::new();
    let google = Recorder::start(move |request| match request.method.as_str() {
        _ if request.header("metadata-flavor").is_some() => {
            Reply::status(200).body(r#"{"access_token": "t0ken", "expires_in": 3600}"#)
        }
        _ if request.header("authorization") != Some("Bearer t0ken") => Reply::status(401),
        "GET" => Reply::status(200).body("<R><IsTruncated>false</IsTruncated></R>"),
        "PUT" if request.header("x-goog-copy-source").is_some() => {
            Reply::status(200).body("<CopyObjectResult></CopyObjectResult>")
        }
        "PUT" if !keys.insert(request.target.clone()) => Reply::status(412),
        _ => Reply::status(200).header("etag", "1"),
    });
    let rig = Rig::with_payloads(["1"]).await;
    let sink = json!({
        "url": "gs://archive", "endpoint_url": google.url(""), "allow_http_for_local_testing": true,
    });
    let config = in_folder(&rig, sink);
    let host = google.url("").replace("http://", "");
    for words in ["validate", "run --until-drained"] {
        // The second variable replaces the address that is tried if the first fails.
        let command = config.command(words).env("HOME", config.directory());
        let command = command
            .env("GCE_METADATA_HOST", &host)
            .env("GCE_METADATA_IP", &host);
        let log = command.exits_with(0).await.log();
        assert_says(&log, &[NOTE]);
        assert_hides(&log, "t0ken");
    }
    let requests = google.requests();
    let put_to = |part| {
        requests
            .iter()
            .position(|it| it.method == "PUT" && it.target.contains(part))
    };
    let (commit, publication) = (put_to("commits").unwrap(), put_to("parquet").unwrap());
    assert_eq!(
        requests[commit].header("x-goog-if-generation-match"),
        Some("0")
    );
    assert!(commit < publication);
}
