//! Bodies as publishers really send them, and what each sink and command makes of them.

mod fields;
mod in_clear;
mod nul;
mod white_space;

use serde_json::{Value, json};

use crate::support::{Command, Config, Rig};

fn field(name: &str, kind: &str) -> Value {
    json!({"name": name, "from": format!("$.{name}"), "type": kind})
}

async fn publish(rig: &Rig, bodies: &[&'static str]) {
    for body in bodies {
        rig.js.publish("orders.new", *body).await;
    }
}

/// With MinIO's dummy login.
fn command(config: &Config, subcommand: &str) -> Command {
    config
        .command(subcommand)
        .env("CARGO_PKG_NAME", env!("CARGO_PKG_NAME"))
}

/// `decrypt` gives each body back, and `verify` finds nothing wrong.
async fn assert_bodies_come_back(config: &Config, bodies: &[&str]) {
    let sink = &config.json["sink"];
    for (body, sequence) in bodies.iter().zip(1..) {
        let decrypt = command(config, "decrypt").arg(format!("--sequence={sequence}"));
        let restored = decrypt.finish().await;
        assert_eq!(restored.stdout, *body, "{sink}: {}", restored.stderr);
    }
    let verify = command(config, "verify").arg("--against-stream");
    verify.exits_with(0).await;
}
