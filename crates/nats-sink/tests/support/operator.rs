//! An operator with one account, as `nsc` would make them.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use nkeys::KeyPair;
use serde_json::{Value, json};

const NEVER: u64 = 0;

pub struct Operator {
    key: KeyPair,
    account: KeyPair,
}

impl Operator {
    pub fn generate() -> Self {
        Self {
            key: KeyPair::new_operator(),
            account: KeyPair::new_account(),
        }
    }

    pub fn server_config(&self) -> String {
        let operator = jwt(&self.key, &self.key, json!({"type": "operator"}));
        let limits = json!({
            "subs": -1, "data": -1, "payload": -1, "conn": -1, "wildcards": true,
            "mem_storage": -1, "disk_storage": -1, "streams": -1, "consumer": -1,
        });
        let account = jwt(
            &self.key,
            &self.account,
            json!({"type": "account", "limits": limits}),
        );
        // JetStream does not start without a system account.
        let system_key = KeyPair::new_account();
        let system = jwt(&self.key, &system_key, json!({"type": "account"}));
        let (account_id, system_id) = (self.account.public_key(), system_key.public_key());
        format!(
            "operator: {operator}\nsystem_account: {system_id}\nresolver: MEMORY\n\
             resolver_preload {{\n{account_id}: {account}\n{system_id}: {system}\n}}"
        )
    }

    /// The text of a credentials file for a new user.
    pub fn credentials(&self) -> String {
        self.credentials_until(NEVER)
    }

    /// The same for a user who expires at these seconds since 1970.
    pub fn credentials_until(&self, expiry: u64) -> String {
        let user = KeyPair::new_user();
        let claims = json!({"type": "user", "subs": -1, "data": -1, "payload": -1});
        let jwt = expiring_jwt(&self.account, &user, claims, expiry);
        let seed = user.seed().unwrap();
        format!(
            "-----BEGIN NATS USER JWT-----\n{jwt}\n------END NATS USER JWT------\n\n\
             **** IMPORTANT ****\nKeep the seed secret.\n\n\
             -----BEGIN USER NKEY SEED-----\n{seed}\n------END USER NKEY SEED------\n"
        )
    }
}

fn jwt(issuer: &KeyPair, subject: &KeyPair, nats: Value) -> String {
    expiring_jwt(issuer, subject, nats, NEVER)
}

fn expiring_jwt(issuer: &KeyPair, subject: &KeyPair, mut nats: Value, expiry: u64) -> String {
    nats["version"] = 2.into();
    let header = json!({"typ": "JWT", "alg": "ed25519-nkey"});
    let claims = json!({
        "iat": 1, "exp": expiry, "iss": issuer.public_key(), "sub": subject.public_key(),
        "nats": nats,
    });
    let signed = [header, claims]
        .map(|part| URL_SAFE_NO_PAD.encode(part.to_string()))
        .join(".");
    let signature = URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes()).unwrap());
    format!("{signed}.{signature}")
}
