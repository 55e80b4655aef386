//! Bodies as publishers really send them, and what each sink and command makes of them.

mod fields;
mod in_clear;
pub mod nul;
mod white_space;

use crate::support::{Config, Rig};

async fn publish(rig: &Rig, bodies: &[&'static str]) {
    for body in bodies {
        rig.js.publish("orders.new", *body).await;
    }
}

/// `decrypt` gives each body back, and `verify` finds nothing wrong.
async fn assert_bodies_come_back(config: &Config, bodies: &[&str]) {
    let sink = &config.json["sink"];
    for (body, sequence) in bodies.iter().zip(1..) {
        let decrypt = config.command(&format!("decrypt --sequence={sequence}"));
        let restored = decrypt.finish().await;
        assert_eq!(restored.stdout, *body, "{sink}: {}", restored.stderr);
    }
    let verify = config.command("verify").arg("--against-stream");
    verify.exits_with(0).await;
}
