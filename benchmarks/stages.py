"""Settings that switch the stages on, and the headers with which a message passes them all."""

import base64
import hashlib
import hmac
import json

from kit.keys import encryption

SIGNING_KEY = b"a dummy key for the benchmark..."
ON = {"enabled": True}
SEALED = {"encryption": encryption("bench"), "custody": ON}
SIGNED = {"key_id": "bench", "key_b64": base64.b64encode(SIGNING_KEY).decode()}
# Every order passes the filter, so that as many are stored as without it.
FILTER_AND_MASK = {
    "filter": '.status != "heartbeat"',
    "mask": [{"path": "$.customer", "with": "hash", "key_b64": SIGNED["key_b64"]}],
}
LANES = [{"name": "urgent", "priorities": ["high"], "weight": 3}, {"name": "default"}]
ALL = {
    **SEALED,
    "mission_metadata": ON,
    "security_labels": ON,
    "message_authenticity": {
        **ON,
        "rules": [{"subject": ">", **SIGNED, "signed_fields": ["priority"]}],
    },
    "size_policy": ON,
    "pre_sink_policy": {**ON, "rules": [{"subject": ">", "require_priority": True}]},
    "delivery": {"priority_lanes": {**ON, "lanes": LANES}},
}


def headers_for(body: str) -> dict[str, str]:
    document = {
        "schema": "nats_sinks.message_authenticity.v1",
        "version": 1,
        "algorithm": "hmac-sha256",
        "key_id": SIGNED["key_id"],
        "payload_sha256": hashlib.sha256(body.encode()).hexdigest(),
        "metadata": {"priority": "high"},
    }
    text = json.dumps(document, sort_keys=True, separators=(",", ":"))
    signature = hmac.digest(SIGNING_KEY, text.encode(), "sha256")
    return {
        "Nats-Sinks-Priority": "high",
        "Nats-Sinks-Mission-Metadata": '{"mission_id":"m-1","phase":"delivery"}',
        "Nats-Sinks-Security-Labels": '{"owner":"orders","releasability":["partners"]}',
        "Nats-Sinks-Authenticity-Algorithm": "hmac-sha256",
        "Nats-Sinks-Authenticity-Key-Id": SIGNED["key_id"],
        "Nats-Sinks-Authenticity-Signature": base64.b64encode(signature).decode(),
    }
