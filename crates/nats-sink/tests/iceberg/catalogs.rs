//! The ways to log in.

use std::fs;
use std::net::TcpListener;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Catalog, LOGIN, engine, sequences};
use crate::support::{
    Command, Config, Finished, Rig, assert_hides, assert_says, field, obtain_or_skip,
};

async fn run(config: &Config, words: &str, secret: &str) -> Finished {
    let command = config.command(words).env("ID", LOGIN).env("SECRET", secret);
    command.finish().await
}

#[tokio::test]
async fn a_token_or_oauth2_logs_in_and_neither_is_shown() {
    const WRONG: &str = "wrong-secret-91c2";
    let client = format!("{LOGIN}:{LOGIN}");
    let options = ["--token", LOGIN, "--client", &client];
    let (rig, catalog) = tokio::join!(Rig::start(), Catalog::start(&options));
    let base = catalog.archive(&rig, json!({}));
    let token = json!({"bearer_token_env": "SECRET"});
    let oauth2 = json!({"oauth2_client_id_env": "ID", "oauth2_client_secret_env": "SECRET"});
    for login in [token, oauth2] {
        let config = base.changed(json!({"sink": {"iceberg": login}}));
        let refused = run(&config, "test-sink", WRONG).await;
        assert_ne!(refused.code, Some(0));
        assert_says(&refused.log(), &["Iceberg catalog", "401"]);
        assert_hides(&refused.log(), WRONG);
        rig.js.publish_numbered("orders.a", 3).await;
        for words in ["test-sink", "run --until-drained", "show-effective-config"] {
            assert_hides(
                &run(&config, words, LOGIN).await.expect_code(0).log(),
                LOGIN,
            );
        }
    }
    catalog.assert_holds_each_once(6).await;
}

#[tokio::test]
async fn settings_that_are_unsafe_or_unclear_are_refused() {
    let table = json!({"catalog": "https://catalog.invalid", "table": "shop.orders"});
    let sink = json!({"type": "archive", "url": "file:///data/orders", "iceberg": table});
    let config = Config::offline().with_sink(sink);
    config.run("validate", 0).await;
    for (settings, complaint) in [
        (
            json!({"catalog": "http://catalog.invalid"}),
            "must use https",
        ),
        (json!({"table": "orders"}), "a namespace and a table"),
        (
            json!({"oauth2_client_id_env": "ID"}),
            "oauth2_client_secret_env",
        ),
        (
            json!({"bearer_token_env": "A", "sigv4_service": "glue"}),
            "another way to log in",
        ),
    ] {
        let changed = config.changed(json!({"sink": {"iceberg": settings}}));
        assert_says(&changed.run("validate", 2).await.log(), &[complaint]);
    }
    let in_azure = config.changed(json!({"sink": {"url": "az://lake/orders"}}));
    let refused = in_azure.run("validate", 2).await;
    assert_says(&refused.log(), &["sink.iceberg", "an archive in az://"]);
}

#[tokio::test]
async fn a_catalog_that_refuses_the_tables_paths_takes_a_table_of_the_users() {
    let (rig, catalog) = tokio::join!(Rig::start(), Catalog::start(&[]));
    let config = catalog.archive(&rig, json!({"fields": [field("id", "integer")]}));
    catalog.set_fault("paths");
    rig.js.publish_numbered("orders.a", 3).await;
    let mut worker = config.worker();
    worker.wait_for_log("create an empty table yourself").await;
    assert_eq!(rig.ack_floor().await, 0);
    catalog.engine(&["create=int64"]).await;
    rig.wait_until_settled().await;
    worker.kill();
    catalog.assert_holds_each_once(3).await;
}

/// SeaweedFS has a port for each of its parts, and for most another for gRPC.
fn free_ports<const COUNT: usize>() -> [u16; COUNT] {
    let sockets = [(); COUNT].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    sockets.map(|socket| socket.local_addr().unwrap().port())
}

fn seaweedfs_logins() -> Value {
    json!({"identities": [{
        "name": "tests",
        "credentials": [{"accessKey": LOGIN, "secretKey": LOGIN}],
        "actions": ["Admin", "Read", "Write", "List", "Tagging"],
    }]})
}

#[tokio::test]
async fn seaweedfs_takes_signed_requests_for_an_archive_in_its_bucket() {
    let Some(weed) = obtain_or_skip(&["seaweedfs"]) else {
        return;
    };
    let (rig, folder) = (Rig::start().await, TempDir::new().unwrap());
    fs::write(
        folder.path().join("s3.json"),
        seaweedfs_logins().to_string(),
    )
    .unwrap();
    let [s3, rest, others @ ..] = free_ports::<9>();
    let parts = [
        "s3.port.grpc",
        "master.port",
        "master.port.grpc",
        "volume.port",
    ];
    let parts = parts
        .into_iter()
        .chain(["volume.port.grpc", "filer.port", "filer.port.grpc"]);
    let _server = Command::new(weed)
        .current_dir(folder.path())
        .words("server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false")
        // By default it takes no write once the disk is 99% full, however much room that leaves.
        .words("-volume.minFreeSpace=0")
        .words("-master.volumeSizeLimitMB=64 -volume.max=40 -master.raftHashicorp")
        .words(&format!(
            "-s3 -s3.config=s3.json -s3.port={s3} -s3.port.iceberg={rest}"
        ))
        .args(
            parts
                .zip(others)
                .map(|(part, port)| format!("-{part}={port}")),
        )
        .spawn();
    let [s3, rest] = [s3, rest].map(|port| format!("http://127.0.0.1:{port}"));
    let properties = json!({
        "uri": rest, "prefix": "lake", "s3.endpoint": s3, "s3.region": "us-east-1",
        "rest.sigv4-enabled": "true", "rest.signing-name": "s3", "rest.signing-region": "us-east-1",
    });
    engine(&properties, &["table_bucket=lake"]).await;
    let config = rig.config().with_sink(json!({
        "type": "archive", "url": "s3://archive/orders", "max_records": 10,
        "endpoint_url": s3, "allow_http_for_local_testing": true, "region_name": "us-east-1",
        "credential_mode": "environment",
        "aws_access_key_id_env": "ID", "aws_secret_access_key_env": "SECRET",
        "iceberg": {
            "catalog": rest, "prefix": "lake", "table": "shop.orders", "max_snapshots": 2,
            "min_snapshot_age_seconds": 0,
            "sigv4_service": "s3", "allow_http_for_local_testing": true,
        },
    }));
    for fields in [json!([]), json!([]), json!([field("id", "integer")])] {
        rig.js.publish_numbered("orders.a", 5).await;
        let config = config.changed(json!({"sink": {"fields": fields}}));
        run(&config, "run --until-drained", LOGIN)
            .await
            .expect_code(0);
    }
    let found = engine(&properties, &["pyiceberg", "where=id > 3", "shape"]).await;
    assert_eq!(found["pyiceberg"], sequences(15));
    assert_eq!(found["where"]["rows"], 2);
    assert_eq!(found["shape"]["snapshots"], 2);
}
