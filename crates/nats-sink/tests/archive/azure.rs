//! Archives in Azure Blob Storage, on Azurite.

use serde_json::{Value, json};

use super::bucket::{keep_a_large_file, keep_odd_keys_as_they_are, pass_the_sink_suite};
use super::exactly_once::{
    survive_a_commit_after_redelivery, survive_kills_beside_a_second_worker,
};
use super::{in_folder, read};
use crate::support::{Azurite, Rig, assert_hides, assert_says};

fn settings(azurite: &Azurite, place: &str, login: &str, secret: &str) -> Value {
    let mut sink = azurite.connection(login, secret);
    sink["url"] = format!("az://{place}").into();
    sink
}

#[tokio::test]
async fn a_container_passes_the_sink_suite_and_holds_each_message_once_after_kills_and_stalls() {
    let Some(azurite) = Azurite::start().await else {
        return;
    };
    let container = azurite.container("archive").await;
    let at = |prefix: &str| {
        settings(
            &azurite,
            &format!("archive/{prefix}"),
            "account_key_env",
            Azurite::KEY,
        )
    };
    pass_the_sink_suite(&container, at).await;
    keep_odd_keys_as_they_are(&container, at("odd")).await;
    keep_a_large_file(at("large")).await;
    let rig = Rig::start().await;
    let config = in_folder(&rig, at("kills"));
    survive_kills_beside_a_second_worker(&rig, &config).await;
    config.run("verify --against-stream", 0).await;
    let file = container
        .list("kills/date=", None, 1)
        .await
        .unwrap()
        .remove(0);
    container.delete(&file).await.unwrap();
    assert_says(
        &config.run("verify --against-stream", 1).await.log(),
        &["missing"],
    );
    let rig = Rig::start().await;
    survive_a_commit_after_redelivery(&rig, &in_folder(&rig, at("slow"))).await;
}

#[tokio::test]
async fn messages_wait_for_a_container_and_a_login_that_works_and_no_secret_is_logged() {
    let Some(azurite) = Azurite::start().await else {
        return;
    };
    azurite.container("archive").await;
    let rig = Rig::with_payloads(["1", "2"]).await;
    let (sas, read_only) = (
        Azurite::sas("archive", "rwdl"),
        Azurite::sas("archive", "rl"),
    );
    let forged = sas.replace("sp=rwdl", "sp=rcwdl");
    for (place, login, secret, advice) in [
        (
            "absent",
            "account_key_env",
            Azurite::KEY,
            "create the container",
        ),
        (
            "archive",
            "account_key_env",
            "d3Jvbmcga2V5",
            "check the credentials",
        ),
        (
            "archive",
            "sas_token_env",
            &*forged,
            "check the credentials",
        ),
        (
            "archive",
            "sas_token_env",
            &*read_only,
            "read, write, delete and list",
        ),
    ] {
        let config = in_folder(&rig, settings(&azurite, place, login, secret));
        let mut worker = config
            .changed(json!({"logging": {"level": "DEBUG"}}))
            .worker();
        worker.wait_for_log(advice).await;
        worker.kill();
        assert_hides(&worker.log(), secret.rsplit("sig=").next().unwrap());
        assert_eq!(
            rig.consumer()
                .await
                .map_or(0, |it| it.ack_floor.stream_sequence),
            0
        );
    }

    let by_sas = in_folder(
        &rig,
        settings(&azurite, "archive/sas", "sas_token_env", &sas),
    );
    by_sas.as_consumer("sas").drain().await.expect_code(0);
    assert_eq!(read(&by_sas.json["sink"]).await.len(), 2);

    let sink = json!({"url": "az://archive/usual", "allow_http_for_local_testing": true});
    let run = in_folder(&rig, sink).as_consumer("usual");
    let command = run.command("run --until-drained");
    let command = command.env(
        "AZURE_STORAGE_CONNECTION_STRING",
        azurite.connection_string(),
    );
    assert_hides(&command.exits_with(0).await.log(), "not tested");
    let by_key = settings(&azurite, "archive/usual", "account_key_env", Azurite::KEY);
    assert_eq!(read(&by_key).await.len(), 2);
}
