//! TLS to a database whose certificate is for `localhost` only.

use serde_json::{Value, json};

use super::store::Store;
use crate::support::certificates::Certificate;

pub async fn the_certificate_is_checked_as_far_as_the_config_asks(store: &Store) {
    let file = |name| store.server().folder.join(name);
    let (ours, other_authority) = (file("ca.pem"), Certificate::authority());
    let (certificate, key) = (file("certified.pem"), file("certified.key"));
    let any_name = |authority| match store.server().sink_type {
        "mysql" => json!({"ssl_ca": authority, "ssl_verify_identity": false}),
        _ => json!({"ssl_ca": authority, "ssl_mode": "verify-ca"}),
    };
    let cases: [(Value, Option<&str>); 9] = [
        (json!({}), None),
        (json!({"ssl_ca": ours, "host": "localhost"}), None),
        (json!({"ssl_ca": ours}), Some("not valid for name")),
        (
            json!({"ssl_ca": other_authority.file(), "host": "localhost"}),
            Some("certificate"),
        ),
        (
            json!({"ssl_ca": file("none.pem")}),
            Some("cannot read the file in ssl_ca"),
        ),
        (any_name(ours.clone()), None),
        (any_name(other_authority.file()), Some("certificate")),
        (json!({"user": "certified"}), Some("cannot connect")),
        (
            json!({"user": "certified", "ssl_cert": certificate, "ssl_key": key}),
            None,
        ),
    ];
    for (mut settings, refusal) in cases {
        // A null takes out the store's own setting, which turns TLS off.
        for name in ["ssl_disabled", "ssl_mode"] {
            settings[name] = settings[name].take();
        }
        match (store.sink(settings.clone()).check().await, refusal) {
            (Ok(()), None) => {}
            (Err(error), Some(cause)) if error.to_string().contains(cause) => {}
            (result, _) => panic!("{settings}: {result:?}"),
        }
    }
}
