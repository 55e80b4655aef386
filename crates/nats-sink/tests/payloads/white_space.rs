use nats_sink_net::recorder::{Recorder, Reply};
use serde_json::json;

use super::assert_bodies_come_back;
use crate::archive::in_folder;
use crate::sql::servers;
use crate::sql::store::Store;
use crate::support::{Minio, Rig, duckdb, http_sink};

const BODIES: [&str; 5] = [
    "\n\n4155551234",
    "{\"a\":1}\n",
    " {\"a\": 1}\t\r\n",
    "{\r\n  \"b\": \"é \",\n  \"a\": [ 1 ]\n}\n",
    "{\"a\":1}",
];

#[tokio::test]
async fn files_and_archives_give_back_every_byte_and_keep_objects_as_json() {
    let rig = Rig::with_payloads(BODIES).await;
    let configs = [
        rig.config(),
        rig.config_with(json!({"sink": {"pretty": true}})),
        in_folder(&rig, json!({"format": "jsonl"})),
        in_folder(&rig, json!({})),
    ];
    for (number, config) in configs.into_iter().enumerate() {
        let nats = json!({"consumer": format!("c{number}")});
        let config = config.merge(json!({"nats": nats, "custody": {"enabled": number == 1}}));
        config.drain().await.expect_code(0);
        assert_bodies_come_back(&config, &BODIES).await;
        if config.json["sink"]["type"] == "file" {
            let stored = config.stored();
            assert_eq!(stored[0]["payload"]["payload"], BODIES[0]);
            assert_eq!(stored[1]["payload"], json!({"a": 1}));
        }
    }
}

#[tokio::test]
async fn tables_give_back_every_byte() {
    let mut stores = vec![Store::sqlite()];
    stores.extend(duckdb::is_at_hand().then(Store::duckdb));
    for server in [servers::postgres(), servers::mariadb()] {
        stores.extend(Store::on(server).await);
    }
    for store in stores {
        let rig = Rig::with_payloads(BODIES).await;
        let config = store.worker_config(&rig, json!({}));
        config.drain().await.expect_code(0);
        assert_bodies_come_back(&config, &BODIES).await;
        assert_eq!(store.select("payload_json").await[1..], BODIES[1..]);
    }
}

#[tokio::test]
async fn objects_give_back_every_byte() {
    let Some(minio) = Minio::start().await else {
        return;
    };
    let rig = Rig::with_payloads(BODIES).await;
    for format in ["envelope", "payload"] {
        minio.bucket(format).await;
        let sink = json!({"type": "s3", "directory": null, "bucket": format,
                          "object_format": format, "metadata_mode": "sidecar"});
        let config = rig
            .config_with(json!({"sink": minio.connection()}))
            .merge(json!({"sink": sink, "nats": {"consumer": format}}));
        config.drain().await.expect_code(0);
        assert_bodies_come_back(&config, &BODIES).await;
    }
}

#[tokio::test]
async fn an_endpoint_that_takes_payloads_gets_json_as_it_was_published() {
    let rig = Rig::with_payloads(BODIES).await;
    let server = Recorder::scripted([Reply::status(200)]);
    let config = rig.config().with_sink(http_sink(&server.url("")));
    let config = config.merge(json!({"sink": {"body_format": "payload"}}));
    config.drain().await.expect_code(0);
    let requests = server.take();
    for body in &BODIES[1..] {
        assert!(requests.iter().any(|it| it.text() == *body), "{body:?}");
    }
}
