use nats_sink_model::metrics::Counter;

use super::*;

const REFUSAL: (&str, ErrorType) = ("message_authenticity", ErrorType::PolicyViolation);
const SIGNATURE: &str = "Nats-Sinks-Authenticity-Signature";
const ALGORITHM: &str = "Nats-Sinks-Authenticity-Algorithm";
const KEY_ID: &str = "Nats-Sinks-Authenticity-Key-Id";

/// An algorithm, its key, and the signature of the message that `signed` makes.
type Signer = (&'static str, &'static str, &'static str);
const SIGNERS: [Signer; 2] = [
    (
        "hmac-sha256",
        KEY,
        "Jo5pe6m4d/d6kbai+TGIHwnpom/WQT5CwcRAAlgfOUg=",
    ),
    (
        "ed25519",
        "HDLy77PS21+AC4WqSR2WJN2YvMjpMFXjaohW3jWj07A=",
        "s2I9G9t9q/GNtdqFLxiLdK/hx5QelX7gFTZGchHhY1T9G8jWx1OxToslGrcZv/i0h9v9m5H8i8lYesRqqNGnAQ==",
    ),
];

fn bench((algorithm, key, _): Signer, unmatched: &str) -> Bench {
    Bench::new(&format!(
        r#""message_authenticity": {{"enabled": true, "unmatched_subject_action": "{unmatched}",
            "rules": [
                {{"subject": "orders.open", "enabled": false}},
                {{"subject": "orders.*", "algorithm": "{algorithm}", "key_id": "k1", "key_b64": "{key}",
                  "signed_fields": ["subject", "priority", "labels", "message_id"]}}]}}"#
    ))
}

/// Of a repeated header the last counts, so `changes` replace what was signed.
fn signed((algorithm, _, signature): Signer, payload: &str, changes: &[(&str, &str)]) -> Record {
    let headers = [
        (SIGNATURE, signature),
        (ALGORITHM, algorithm),
        (KEY_ID, "k1"),
        ("Nats-Sinks-Priority", "high"),
        ("Nats-Sinks-Labels", "a;é"),
    ];
    message("orders.new", payload, &[&headers, changes].concat())
}

#[test]
fn a_signature_from_nats_sinks_verifies_whatever_the_unsigned_fields_are() {
    for signer in SIGNERS {
        let bench = bench(signer, "reject");
        let shouted = signer.0.to_uppercase().replace('-', "_");
        bench.passed(signed(signer, "{}", &[(ALGORITHM, &shouted)]));
        bench.passed(signed(
            signer,
            "{}",
            &[("Nats-Sinks-Classification", "any")],
        ));
        let passed = Counter::MessageAuthenticityMessagesPassed;
        assert_eq!(bench.metrics.counter(passed), 2);
    }
}

#[test]
fn any_change_to_what_was_signed_is_refused() {
    for signer in SIGNERS {
        let bench = bench(signer, "reject");
        bench.assert_refuses(signed(signer, "{ }", &[]), REFUSAL, "does not match");
        for (change, words) in [
            (("Nats-Sinks-Priority", "low"), "does not match"),
            (("Nats-Sinks-Labels", "é;a"), "does not match"),
            (("Nats-Msg-Id", "new"), "does not match"),
            ((SIGNATURE, &signer.2[..8]), "does not match"),
            ((SIGNATURE, signer.2.trim_end_matches('=')), "base64"),
            ((SIGNATURE, ""), "has no"),
            ((ALGORITHM, "none"), ALGORITHM),
            ((KEY_ID, "K1"), KEY_ID),
        ] {
            bench.assert_refuses(signed(signer, "{}", &[change]), REFUSAL, words);
        }
    }
}

#[test]
fn an_unsigned_message_passes_only_by_an_exemption_or_by_allow() {
    let (strict, lenient) = (bench(SIGNERS[0], "reject"), bench(SIGNERS[0], "allow"));
    strict.passed(message("orders.open", "", &[]));
    strict.assert_refuses(message("other", "", &[]), REFUSAL, "matches no rule");
    lenient.passed(message("other", "", &[]));
    lenient.assert_refuses(message("orders.new", "", &[]), REFUSAL, "has no");
}
