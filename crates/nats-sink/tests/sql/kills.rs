//! Three workers that are killed at random, on messages that come out of order and again.
//!
//! `NATS_SINK_TEST_MESSAGES` sets the size of a run, and `NATS_SINK_TEST_SEED` its messages.

use std::collections::BTreeMap;

use async_nats::jetstream::consumer::{Info, PullConsumer};
use futures_util::StreamExt;
use serde_json::{Value, json};

use super::deletes::tombstones;
use super::elements::items;
use super::store::Store;
use crate::support::{CONSUMER, Config, Rig, STREAM};

/// A worker is killed after each this many deliveries.
const DELIVERIES_PER_KILL: u64 = 50;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |it| it.parse().unwrap())
}

fn size_and_randomness() -> (u64, fastrand::Rng) {
    let random = fastrand::Rng::with_seed(setting("NATS_SINK_TEST_SEED", 1));
    (setting("NATS_SINK_TEST_MESSAGES", 200), random)
}

/// Takes the first messages, and has the server deliver each again after a time of its own.
async fn shuffle(rig: &Rig, count: u64, random: &mut fastrand::Rng) {
    let client = async_nats::connect(rig.server.url()).await.unwrap();
    let context = async_nats::jetstream::new(client.clone());
    let consumer = context.get_consumer_from_stream(CONSUMER, STREAM).await;
    let consumer: PullConsumer = consumer.unwrap();
    let fetch = consumer.fetch().max_messages(count.min(500) as usize);
    let taken: Vec<_> = fetch.messages().await.unwrap().collect().await;
    for message in taken {
        let delay_ns = random.u64(1..1_500_000_000);
        let refusal = format!("-NAK {}", json!({ "delay": delay_ns }));
        let reply = message.unwrap().reply.clone().unwrap();
        client.publish(reply, refusal.into()).await.unwrap();
    }
    client.flush().await.unwrap();
}

async fn load_with_kills(
    store: &Store,
    rig: &Rig,
    settings: Value,
    count: u64,
    random: &mut fastrand::Rng,
) -> Config {
    store.sink(settings.clone()).check().await.unwrap();
    rig.create_consumer(json!({"ack_wait": 2_000_000_000_u64}))
        .await;
    let delivery = json!({"batch_size": 10, "retry_backoff_ms": 10, "retry_backoff_max_ms": 200});
    let config = store
        .worker_config(rig, settings)
        .merge(json!({ "delivery": delivery }));
    shuffle(rig, count / 2, random).await;
    let mut workers = [(); 3].map(|()| config.worker());
    for _ in 0..count / DELIVERIES_PER_KILL {
        let due = rig.consumer().await.unwrap().delivered.consumer_sequence + DELIVERIES_PER_KILL;
        let is_due = |info: Info| {
            let is_done = info.num_pending == 0 && info.num_ack_pending == 0;
            is_done || info.delivered.consumer_sequence >= due
        };
        rig.wait_for_consumer("more deliveries", is_due).await;
        let victim = &mut workers[random.usize(..3)];
        victim.kill();
        *victim = config.worker();
    }
    rig.wait_until_settled().await;
    assert!(rig.dead_letters().await.is_empty());
    config
}

pub async fn random_puts_and_deletes_give_the_models_table(store: &Store) {
    let (rig, (count, mut random)) = (Rig::start().await, size_and_randomness());
    let mut model = BTreeMap::new();
    for n in 1..=count {
        let id = random.u64(..=count / 5);
        let body = if random.u8(..3) == 0 {
            model.remove(&id);
            String::new()
        } else {
            model.insert(id, n);
            json!({ "n": n }).to_string()
        };
        rig.js.publish(&format!("orders.{id}"), body).await;
    }
    let model = Vec::from_iter(model.iter().map(|(id, n)| format!("{id}|{n}")));
    let rows = async || store.query("SELECT id, n FROM @ ORDER BY id").await;
    let config = load_with_kills(store, &rig, tombstones(), count, &mut random).await;
    assert_eq!(rows().await, model);
    config.as_consumer("again").drain().await.expect_code(0);
    assert_eq!(rows().await, model);
}

pub async fn kills_leave_each_row_of_a_list_once(store: &Store) {
    let (rig, (count, mut random)) = (Rig::start().await, size_and_randomness());
    let mut model = Vec::new();
    for id in 1..=count {
        let numbers = 0..random.u64(..5);
        model.extend(numbers.clone().map(|n| format!("{id}|{n}")));
        let order = json!({"id": id, "items": Vec::from_iter(numbers.map(|n| json!({ "n": n })))});
        rig.js.publish("orders.new", order.to_string()).await;
    }
    // No constraint of such a table would stop a second copy.
    let mut settings = items();
    settings["event_columns"] = json!([]);
    load_with_kills(store, &rig, settings, count, &mut random).await;
    assert_eq!(
        store.query("SELECT id, n FROM @ ORDER BY id, n").await,
        model
    );
}
