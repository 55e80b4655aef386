//! Against loopback services that follow Palantir's reference pages.

use std::sync::Arc;

use nats_sink_model::json::Json;
use nats_sink_model::record::Record;
use nats_sink_model::sink::Sink;
use nats_sink_net::recorder::{Recorded, Recorder, Reply};

use crate::test_receiver::{Receiver, SECRET, SECRET_VARIABLE, fates, numbered, open};

const PUBLISH: &str = "/api/v2/highScale/streams/datasets/ri.1/streams/master/publishRecords";
const QUICK: &str = r#""timeout_seconds": 60, "retry_backoff_seconds": 0"#;

fn settings(product: &str, server: &Recorder, more: &str) -> String {
    let own = match product {
        "foundry" => format!(r#""stream_push_url": "{}""#, server.url(PUBLISH)),
        _ => format!(
            r#""gotham_base_url": "{}", "object_type": "a.b", "external_id_property_type": "p.id",
            "subject_property_type": "p.subject", "payload_property_type": "p.payload""#,
            server.url("")
        ),
    };
    let login = if more.contains("auth_mode") {
        String::new()
    } else {
        format!(r#", "bearer_token_env": "{SECRET_VARIABLE}""#)
    };
    format!("{own}, {QUICK} {login} {more}")
}

fn sink(product: &str, server: &Recorder, more: &str) -> Box<dyn Sink> {
    open(product, &settings(product, server, more)).unwrap()
}

fn error(status: u16, name: &str) -> Reply {
    let body = format!(r#"{{"errorName":"{name}","parameters":{{"value":"private"}}}}"#);
    Reply::status(status).body(body)
}

fn created() -> Reply {
    Reply::status(200).body(r#"{"primaryKey":"ri.gotham.1"}"#)
}

fn body_of(request: &Recorded, path: &str) -> Result<Json, Reply> {
    let is_known = request.header("authorization") == Some(&format!("Bearer {SECRET}"));
    match (is_known, request.method == "POST" && request.target == path) {
        (false, _) => Err(Reply::status(401)),
        (_, false) => Err(Reply::status(404)),
        _ => Ok(Json::parse(&request.body).unwrap()),
    }
}

/// One bad record refuses them all.
fn publish_records(request: &Recorded) -> Result<(Vec<Json>, Reply), Reply> {
    let body = body_of(request, PUBLISH)?;
    let records = body.get("records").and_then(Json::as_array).unwrap();
    let payload = |record: &Json| {
        record
            .get("payload")
            .filter(|p| p.get("n").is_some())
            .cloned()
    };
    let payloads: Option<_> = records.iter().map(payload).collect();
    let payloads = payloads.ok_or(error(413, "RecordTooLarge"))?;
    Ok((payloads, Reply::status(204)))
}

fn create_object(request: &Recorded) -> Result<(Vec<Json>, Reply), Reply> {
    let body = body_of(request, "/api/gotham/v1/objects/types/a.b")?;
    let mut properties = body
        .get("properties")
        .and_then(Json::as_array)
        .unwrap()
        .iter();
    let property = properties.find(|p| p.get("propertyType") == Some(&"p.payload".into()));
    let payload = property
        .and_then(|p| p.get("value"))
        .filter(|p| p.get("n").is_some());
    let payload = payload.ok_or(Reply::status(413))?;
    Ok((vec![payload.clone()], created()))
}

mod foundry {
    use super::*;

    nats_sink_model::sink_suite!(Receiver::start(
        "foundry",
        |server| settings("foundry", server, ""),
        publish_records
    ));
}

mod gotham {
    use super::*;

    nats_sink_model::sink_suite!(Receiver::start(
        "gotham",
        |server| settings("gotham", server, ""),
        create_object
    ));
}

#[tokio::test]
async fn each_class_of_error_has_its_outcome_and_its_number_of_attempts() {
    let ok = |body: &'static str| Reply::status(200).body(body);
    let no_retry = Reply::status(503).header("qos-retry-hint", "do-not-retry");
    let foundry = [
        (error(400, "RecordDoesNotMatchStreamSchema"), "?", 1),
        (error(413, "RecordTooLarge"), "L", 1),
        (Reply::status(400), "?", 1),
        (Reply::status(500), "?", 3),
        (Reply::status(415), "W", 1),
        (error(400, "InvalidStreamNoSchema"), "W", 1),
        (error(404, "StreamNotFound"), "W", 1),
        (Reply::status(401), "W", 1),
        (Reply::status(302).header("location", "/"), "W", 1),
        (Reply::status(429), "W", 3),
        (Reply::hang_up(), "W", 3),
        (no_retry, "W", 1),
        (ok("<html>Sign in"), "W", 1),
        (ok(r#"{"accepted_records":0}"#), "W", 1),
        (ok(r#"{"rejected_records":1}"#), "?", 1),
        (
            ok(r#"{"accepted_records":0,"duplicate_records":1}"#),
            "D",
            1,
        ),
    ];
    let gotham = [
        (error(400, "InvalidPropertyValue"), "?", 1),
        (Reply::status(500), "?", 3),
        (error(400, "MissingRepresentativePropertyTypes"), "W", 1),
        (error(400, "InvalidClassificationPortionMarkings"), "W", 1),
        (error(404, "ObjectTypeNotFound"), "W", 1),
        (Reply::status(403), "W", 1),
        (Reply::status(409), "W", 1),
        (Reply::status(503), "W", 3),
        (ok("{}"), "W", 1),
    ];
    let foundry = foundry.map(|case| ("foundry", case));
    let gotham = gotham.map(|case| ("gotham", case));
    for (product, (reply, fate, attempts)) in foundry.into_iter().chain(gotham) {
        let server = Recorder::scripted([reply.clone()]);
        let sink = sink(product, &server, "");
        assert_eq!(fates(&*sink, &numbered(1)).await, fate, "{reply:?}");
        assert_eq!(server.requests().len(), attempts, "{reply:?}");
        assert!(!format!("{:?}", sink.write(&numbered(1)).await).contains("private"));
    }
}

#[tokio::test]
async fn gotham_answers_for_each_object_so_that_none_is_created_again() {
    let replies = [created(), Reply::status(413), Reply::status(409)];
    let server = Recorder::scripted(replies.into_iter().chain([Reply::status(403)]));
    let more = r#", "treat_conflict_as_duplicate": true, "batch_size": 2"#;
    assert_eq!(
        fates(&*sink("gotham", &server, more), &numbered(6)).await,
        "SLDWWW"
    );
    assert_eq!(server.requests().len(), 4);
}

#[tokio::test]
async fn a_schema_that_fits_no_record_rejects_none_and_costs_few_requests() {
    for (product, name, requests) in [
        ("foundry", "RecordDoesNotMatchStreamSchema", 4),
        ("gotham", "InvalidPropertyValue", 1),
    ] {
        let server = Recorder::scripted([error(400, name)]);
        let fates = fates(&*sink(product, &server, ""), &numbered(8)).await;
        assert_eq!((&*fates, server.requests().len()), ("?WWWWWWW", requests));
    }
}

#[tokio::test]
async fn foundry_splits_a_batch_to_fit_both_limits() {
    let server = Recorder::start(|request| publish_records(request).unwrap().1);
    let sizes = async |more: &str, batch: &[Arc<Record>], expected: &str| -> Vec<_> {
        let more = format!(r#", "include_metadata": false {more}"#);
        assert_eq!(
            fates(&*sink("foundry", &server, &more), batch).await,
            expected
        );
        let size = |request: &Recorded| {
            (
                publish_records(request).unwrap().0.len(),
                request.body.len(),
            )
        };
        server.take().iter().map(size).collect()
    };
    let mut batch = numbered(7);
    let by_count = sizes(r#", "batch_size": 3"#, &batch, "SSSSSSS").await;
    assert_eq!(
        by_count.iter().map(|size| size.0).collect::<Vec<_>>(),
        [3, 3, 1]
    );

    batch[1] = Arc::new(Record::sample(2, "a", "x".repeat(1024)));
    let three = by_count[0].1;
    for (limit, most) in [(three, 3), (three - 1, 2)] {
        let more = format!(r#", "max_record_bytes": 1024, "max_batch_bytes": {limit}"#);
        let by_bytes = sizes(&more, &batch, "SLSSSSS").await;
        assert!(by_bytes.iter().all(|size| size.0 == most), "{by_bytes:?}");
    }
}

#[tokio::test]
async fn foundry_sends_both_of_two_records_with_one_key() {
    let server = Recorder::scripted([Reply::status(204)]);
    let sink = sink(
        "foundry",
        &server,
        r#", "record_key_strategy": "payload_sha256""#,
    );
    let alike = [1, 2].map(|sequence| Arc::new(Record::sample(sequence, "a", r#"{"n":0}"#)));
    assert_eq!(fates(&*sink, &alike).await, "SS");
    assert_eq!(publish_records(&server.requests()[0]).unwrap().0.len(), 2);
}

#[tokio::test]
async fn a_token_is_kept_until_it_expires_or_is_refused() {
    let grant = |token: &str, life: u32| {
        Reply::status(200).body(format!(
            r#"{{"access_token":"{token}","expires_in":{life}}}"#
        ))
    };
    for product in ["foundry", "gotham"] {
        let grants = [
            Reply::status(401),
            grant("brief", 0),
            grant("a", 3600),
            grant("b", 3600),
        ];
        let issuer = Recorder::scripted(grants);
        let replies = [
            created(),
            created(),
            created(),
            Reply::status(401),
            created(),
        ];
        let server = Recorder::scripted(replies);
        let login = format!(
            r#", "auth_mode": "oauth2_client_credentials", "oauth2_token_url": "{}",
            "oauth2_client_id_env": "{SECRET_VARIABLE}", "max_retries": 0,
            "oauth2_client_secret_env": "{SECRET_VARIABLE}""#,
            issuer.url("/token")
        );
        let sink = sink(product, &server, &login);
        for fate in ["W", "S", "S", "S", "S"] {
            assert_eq!(fates(&*sink, &numbered(1)).await, fate);
        }
        let seen = server.requests();
        let tokens: Vec<_> = seen
            .iter()
            .map(|r| &r.header("authorization").unwrap()[7..])
            .collect();
        assert_eq!(tokens, ["brief", "a", "a", "a", "b"]);
    }
}
