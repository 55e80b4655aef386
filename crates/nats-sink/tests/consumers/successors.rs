//! A stream or a consumer that is replaced or changed under a worker.

use serde_json::{Value, json};

use super::gate::GatedWorker;
use super::take_without_ack;
use crate::support::{CONSUMER, Rig, STREAM, SUBJECTS, assert_says};

async fn work_queue(rig: &Rig, messages: u64, consumer: &Value) {
    let settings = json!({"subjects": [SUBJECTS], "retention": "workqueue"});
    rig.js.recreate_stream(STREAM, settings).await;
    rig.js.publish_numbered("orders.new", messages).await;
    let consumer = consumer.clone();
    rig.js.create_consumer(STREAM, CONSUMER, consumer).await;
}

#[tokio::test]
async fn acks_for_a_deleted_stream_settle_nothing_of_its_successor() {
    for is_confirmed in [false, true] {
        let (rig, consumer) = (Rig::start().await, json!({"filter_subject": SUBJECTS}));
        work_queue(&rig, 40, &consumer).await;
        // With no room for more, the worker has no pull open that could tell it of the deletion.
        let config = rig.config_with(json!({"delivery": {
            "batch_size": 5, "max_in_flight_batches": 1,
            "ack_confirmation": {"enabled": is_confirmed},
        }}));
        let worker = GatedWorker::start(&config).await;
        tokio::time::sleep(std::time::Duration::from_millis(300)).await;
        work_queue(&rig, 20, &consumer).await;
        take_without_ack(&rig.js, 20).await;
        worker.open();
        assert_says(worker.failure().await.as_str(), &["is gone"]);
        assert_eq!(rig.js.messages(STREAM).await.len(), 20);
    }
}

#[tokio::test]
async fn each_delivery_names_the_life_of_its_stream_and_a_successors_are_not_taken() {
    let push = json!({"enabled": true, "deliver_subject": "deliver"});
    for sections in [json!({}), json!({"push_consumer": push})] {
        let rig = Rig::with_orders(3).await;
        let stream = rig.js.context.get_stream(STREAM).await.unwrap();
        let created = stream.cached_info().created.unix_timestamp_nanos();
        let worker = GatedWorker::start(&rig.config_with(sections)).await;
        worker.open();
        rig.wait_until_settled().await;

        let offered = worker.offered();
        work_queue(&rig, 5, &super::settings(&rig).await).await;
        worker.failure().await;
        let lives = offered().into_iter().map(|it| it.origin.stream_created_ns);
        assert_eq!(Vec::from_iter(lives), [i64::try_from(created).ok(); 3]);
        assert_eq!(rig.js.messages(STREAM).await.len(), 5);
    }
}

#[tokio::test]
async fn a_consumer_that_turns_headers_only_ends_the_run_before_an_empty_payload_is_stored() {
    let rig = Rig::start().await;
    let mut consumer = json!({"filter_subject": SUBJECTS});
    work_queue(&rig, 1, &consumer).await;
    // A publisher may send this header itself.
    let size = [("Nats-Msg-Size", "7")];
    rig.publish(&size, "").await;
    let config = rig.config();
    let mut worker = config.worker();
    rig.wait_until_settled().await;

    consumer["headers_only"] = true.into();
    rig.create_consumer(consumer).await;
    rig.js.publish("orders.new", "{}").await;
    assert_eq!(worker.wait_for_exit().await, Some(1));
    assert_says(&worker.log(), &["headers_only is now on"]);
    assert_eq!(config.stored_sequences(), [1, 2]);
    assert_eq!(rig.js.messages(STREAM).await.len(), 1);
}
