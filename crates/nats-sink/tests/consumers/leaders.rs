//! Answers from a member of a cluster that is not the leader. A real one gives them only for a
//! moment after a restart, so a proxy makes them of a single server's.

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::support::{Config, Rig};

/// Rewrites the answers of one type, each with its number.
async fn proxy(
    rig: &Rig,
    kind: &'static str,
    falsify: fn(usize, &mut Value),
) -> (Config, JoinSet<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("nats://{}", listener.local_addr().unwrap());
    let (port, mut number) = (rig.server.port(), 0);
    let mut task = JoinSet::new();
    task.spawn(async move {
        let (mut from_client, mut to_client) = listener.accept().await.unwrap().0.into_split();
        let server = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
        let (from_server, mut to_server) = server.into_split();
        let rewrite = async {
            let mut lines = BufReader::new(from_server).lines();
            while let Some(mut line) = lines.next_line().await? {
                if line.contains(kind) {
                    let mut info: Value = serde_json::from_str(&line).unwrap();
                    // The length must stay, so room is made.
                    let members = info.as_object_mut().unwrap();
                    members.retain(|key, _| !["type", "name"].contains(&key.as_str()));
                    falsify(number, &mut info);
                    number += 1;
                    line = format!("{:1$}", info.to_string(), line.len());
                }
                to_client.write_all((line + "\r\n").as_bytes()).await?;
            }
            std::io::Result::Ok(())
        };
        drop(tokio::join!(
            rewrite,
            tokio::io::copy(&mut from_client, &mut to_server)
        ));
    });
    let slow = json!({"delivery": {"batch_size": 2}});
    (Config::new(&url).merge(slow), task)
}

async fn backlog() -> Rig {
    let rig = Rig::with_orders(100).await;
    rig.create_consumer(json!({"max_ack_pending": 10})).await;
    rig
}

fn zeros(info: &mut Value) {
    info["num_pending"] = 0.into();
    info["num_ack_pending"] = 0.into();
}

#[tokio::test]
async fn a_drain_believes_only_the_leader_of_its_consumer() {
    let without_leader: fn(usize, &mut Value) = |number, info| {
        if (2..10).contains(&number) {
            zeros(info);
            info["cluster"] = json!({"name": "c"});
        }
    };
    let without_cluster: fn(usize, &mut Value) = |number, info| match number {
        2..10 => zeros(info),
        _ => info["cluster"] = json!({"leader": "a"}),
    };
    for falsify in [without_leader, without_cluster] {
        let rig = backlog().await;
        let (config, _proxy) = proxy(&rig, "consumer_info_response", falsify).await;
        config.drain().await.expect_code(0);
        assert_eq!(config.stored().len(), 100);
    }
}

#[tokio::test]
async fn a_drain_believes_only_the_leader_of_its_stream() {
    let rig = backlog().await;
    let (config, _proxy) = proxy(&rig, "stream_info_response", |number, info| {
        if number < 4 {
            info["state"]["last_seq"] = 0.into();
            info["cluster"] = json!({"name": "c"});
        }
    })
    .await;
    config.drain().await.expect_code(0);
    assert_eq!(config.stored().len(), 100);
}

#[tokio::test]
async fn status_believes_only_a_leader() {
    let rig = backlog().await;
    let (config, _proxy) = proxy(&rig, "consumer_info_response", |number, info| {
        if number < 4 {
            zeros(info);
            info["cluster"] = json!({"name": "c"});
        }
    })
    .await;
    let status = config.command("status").arg("--json").finish().await;
    let status: Value = status.expect_code(0).json();
    assert_eq!(status["pending"], 100, "{status}");
}
