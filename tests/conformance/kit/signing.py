"""Messages signed by nats-sinks' rules, and spoiled copies that must be refused."""

import hmac
from dataclasses import replace

import nats_sinks
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from nats_sinks.core.consumer import envelope_from_nats_message

from kit.keys import b64, key_bytes
from kit.messages import LABELS, MISSION, PRIORITY, Message, message

SIGNATURE = "Nats-Sinks-Authenticity-Signature"
ALGORITHM = "Nats-Sinks-Authenticity-Algorithm"
KEY_ID_HEADER = "Nats-Sinks-Authenticity-Key-Id"
KEY_ID = "clé-1"
KEY = key_bytes("signing")
DEFAULT_FIELDS = ["subject", "message_id"]
ALL_FIELDS = [
    *DEFAULT_FIELDS,
    *("priority", "classification", "labels", "mission_metadata", "security_labels"),
]


def rules(algorithm: str) -> dict:
    public = Ed25519PrivateKey.from_private_bytes(KEY).public_key().public_bytes_raw()
    key = b64(public if algorithm == "ed25519" else KEY)
    rule = {"algorithm": algorithm, "key_id": KEY_ID, "key_b64": key}
    return {
        "enabled": True,
        "rules": [
            {"subject": "ev.all.open", "enabled": False},
            {"subject": "ev.all.>", **rule, "signed_fields": ALL_FIELDS},
            {"subject": "ev.default.>", **rule},
        ],
    }


def with_headers(original: Message, changes: dict[str, str | None]) -> Message:
    merged = {**original.headers, **changes}
    return replace(original, headers={k: v for k, v in merged.items() if v is not None})


def sign(original: Message, algorithm: str, fields: list[str], key: bytes = KEY) -> Message:
    envelope = envelope_from_nats_message(
        original,
        mission_metadata=nats_sinks.MissionMetadataConfig(enabled=True),
        security_labels=nats_sinks.SecurityLabelProfileConfig(enabled=True),
    )
    document = nats_sinks.canonical_message_authenticity_bytes(
        envelope, algorithm=algorithm, key_id=KEY_ID, signed_fields=tuple(fields)
    )
    if algorithm == "ed25519":
        signature = Ed25519PrivateKey.from_private_bytes(key).sign(document)
    else:
        signature = hmac.digest(key, document, "sha256")
    proof = {SIGNATURE: b64(signature), ALGORITHM: algorithm, KEY_ID_HEADER: KEY_ID}
    return with_headers(original, proof)


def signed_messages(algorithm: str, base: list[Message]) -> tuple[list[Message], list[Message]]:
    """Return the messages that must be stored and those that must be refused."""
    headers = {"message-id": "m-1", PRIORITY: "high", LABELS: "a;b", MISSION: {"n": 1.0}}
    unsigned = message("all.sample", '{"a": 1}', headers)
    full = sign(unsigned, algorithm, ALL_FIELDS)
    basic = sign(replace(unsigned, subject="ev.default.sample"), algorithm, DEFAULT_FIELDS)
    moved = (replace(item, subject=f"ev.all.{item.subject[3:]}") for item in base)
    accepted = [
        *(sign(item, algorithm, ALL_FIELDS) for item in moved),
        message("all.open", "exempt"),
        with_headers(basic, {PRIORITY: "not-a-signed-field"}),
        with_headers(full, {ALGORITHM: algorithm.upper().replace("-", "_")}),
        with_headers(full, {LABELS: " a ;b;a", MISSION: '{ "n" : 1.00 }'}),
        replace(full, headers={name.lower(): value for name, value in full.headers.items()}),
    ]
    refused = [
        unsigned,
        sign(unsigned, algorithm, DEFAULT_FIELDS),
        sign(unsigned, algorithm, ALL_FIELDS, key_bytes("another")),
        sign(replace(unsigned, subject="ev.uncovered"), algorithm, DEFAULT_FIELDS),
        replace(full, data=b'{"a":1}'),
        replace(full, subject="ev.all.elsewhere"),
        with_headers(basic, {"message-id": "m-2"}),
        with_headers(full, {PRIORITY: "low"}),
        with_headers(full, {LABELS: "b;a"}),
        with_headers(full, {MISSION: '{"n": 1}'}),
        with_headers(full, {KEY_ID_HEADER: "another"}),
        with_headers(full, {ALGORITHM: "none"}),
        with_headers(full, {SIGNATURE: "not base64"}),
        with_headers(full, {SIGNATURE: full.headers[SIGNATURE].rstrip("=")}),
        *(with_headers(full, {name: None}) for name in (SIGNATURE, ALGORITHM, KEY_ID_HEADER)),
    ]
    return accepted, refused
