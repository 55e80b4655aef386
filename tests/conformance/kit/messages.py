"""The fixed set of messages that every live suite publishes."""

import json
from dataclasses import dataclass, field

MESSAGE_ID = "Nats-Msg-Id"
PRIORITY = "Nats-Sinks-Priority"
CLASSIFICATION = "Nats-Sinks-Classification"
LABELS = "Nats-Sinks-Labels"
MISSION = "Nats-Sinks-Mission-Metadata"
SECURITY = "Nats-Sinks-Security-Labels"
CREATED = "Nats-Time-Stamp"


@dataclass(frozen=True)
class Message:
    subject: str
    data: bytes
    headers: dict[str, str] = field(default_factory=dict)

    @property
    def message_id(self) -> str | None:
        names = {name.lower(): value for name, value in self.headers.items()}
        found = (names.get(name) for name in ("nats-msg-id", "nats-message-id", "message-id"))
        return next(filter(None, found), None)


def message(subject: str, data: str | bytes, headers: dict | None = None) -> Message:
    """Subjects go under `ev.`; header values that are not text are written as JSON."""
    rendered = {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in (headers or {}).items()
    }
    return Message(f"ev.{subject}", data.encode() if isinstance(data, str) else data, rendered)


def without_size_header(messages: list[Message]) -> list[Message]:
    """Headers-only delivery would repeat this header, and nats-sinks drops repeated values."""
    return [item for item in messages if "Nats-Msg-Size" not in item.headers]


JSON_PAYLOADS = {
    "object": '{"zone": "north", "count": 3, "open": true, "note": null}',
    "nested": '{"b": [{"y": [], "x": {}}, [1, [2, [3]]]], "a": {"": {"": 0}}}',
    "array": '[3, "two", 1.5, false, null]',
    "string": '"just a string"',
    "integer": "42",
    "true": "true",
    "null": "null",
    "padded": ' \t\r\n{ "a" :\n1 }\n',
    "floats": "[1.0, 1.10, 100e0, 1E3, 0.1, -0.0, 1e15, 1e16, 1.5e300, 0.0001, 0.00001, 1e-7]",
    "float-edges": "[5e-324, 1.7976931348623157e308, 0.30000000000000004, 2.5e-400, 1e22, 1e23]",
    "integers": "[0, -0, 9007199254740993, 18446744073709551616, -123456789012345678901234567890]",
    "unicode": '{"city": "Zürich", "jp": "東京", "face": "😀", "sep": "\u2028\u00a0\u007f"}',
    "escapes": r'["\u00e9", "\ud83d\ude00", "\/", "\b\f\n\r\t", "\u0000\u001f", "\\\"", "<&>"]',
    "key-order": '{"😀": 1, "\uff5e": 2, "é": 3, "a": 4, "Z": 5, "10": 6, "9": 7, "_": 8}',
    "wrapper-lookalike": '{"_nats_sinks": {"payload_format": "text"}, "payload": "mine"}',
    "deep": "[" * 150 + "]" * 150,
    "large": json.dumps([{"row": row, "text": "x" * 50} for row in range(1200)]),
}

OTHER_PAYLOADS = {
    "text.plain": "plain words\nover two lines",
    "text.unicode": "naïve ☃ 𝄞",
    "text.empty": "",
    "text.blank": " \n",
    "text.nul": "a\x00b",
    "text.truncated": '{"a": 1',
    "text.duplicate-keys": '{"outer": {"a": 1, "a": 2}}',
    "text.nan": '{"value": NaN}',
    "text.infinity": "-Infinity",
    "text.bom": '\ufeff{"a": 1}',
    "text.two-values": "{} {}",
    "text.leading-zero": "007",
    "text.raw-tab": '"a\tb"',
    "binary.all-bytes": bytes(range(256)),
    "binary.latin1": '{"name": "café"}'.encode("latin-1"),
    "binary.surrogate": b"\xed\xa0\x80",
}

SUBJECTS = [
    "name.Mixed_Case-9",
    "name.slash/back\\colon:at@",
    "name.runs!!of??marks",
    "name.trailing-_",
    "name.größe.東京",
    "name." + "k" * 112,
    "name." + "long" * 40,
]

HEADERS = [
    ("id.plain", {MESSAGE_ID: "order-1001"}),
    ("id.marks", {MESSAGE_ID: "tenant/7: order #2"}),
    ("id.only-marks", {MESSAGE_ID: "#?!"}),
    ("id.unicode", {MESSAGE_ID: "заказ-三"}),
    ("id.long", {MESSAGE_ID: "id" * 80}),
    ("id.second-name", {"Nats-Message-Id": "second-name"}),
    ("id.third-name", {"Message-ID": "third-name"}),
    ("id.precedence", {"message-id": "loses", "nats-msg-id": "wins"}),
    ("meta.full", {PRIORITY: "urgent", CLASSIFICATION: "internal", LABELS: "audit;billing"}),
    ("meta.messy", {PRIORITY: "  Flash  ", LABELS: " b ; a;;b ;c,d; "}),
    ("meta.lowercase", {PRIORITY.lower(): "low", CLASSIFICATION.upper(): "public"}),
    ("meta.blank", {PRIORITY: "", CLASSIFICATION: "", LABELS: ""}),
    ("meta.unicode", {PRIORITY: "élevé", LABELS: "größe;東京"}),
    ("meta.custom", {"X-Rank": "high", "X-Tags": "billing;eu", "X-Region": "eu"}),
    ("meta.audit", {PRIORITY: "routine", LABELS: "audit", "x-region": "us"}),
    ("header.varied", {"X-Empty": "", "x-colon": "a: b", "X-Text": 'naïve "quoted" \\'}),
    ("header.reserved", {"Traceparent": "00-ab-cd-01", "nats-subject": "x", "NATS-Other": "y"}),
    ("header.size", {"Nats-Msg-Size": "999"}),
    ("header.size-malformed", {"Nats-Msg-Size": "many"}),
    ("time.zulu", {CREATED: "2024-02-29T12:30:45Z"}),
    ("time.offset", {CREATED: "2024-06-01T01:02:03.5+05:30"}),
    ("time.nanoseconds", {CREATED: "2024-06-01T01:02:03.123456789Z"}),
    ("time.no-zone", {CREATED: "2024-06-01 01:02:03"}),
    ("time.future", {CREATED: "2199-01-01T00:00:00Z"}),
    ("time.malformed", {CREATED: "last Tuesday"}),
    ("mission.simple", {MISSION: {"site": "Malmö", "ratio": 1e-05, "steps": [1, 2.0, None]}}),
    ("mission.profile", {MISSION: {"profile": "nats-sinks.data-quality.v1", "accuracy": 0.75}}),
    ("mission.blank", {MISSION: "", SECURITY: ""}),
    ("security.inherits", {PRIORITY: "high", LABELS: "eu", SECURITY: {"owner": " finance "}}),
    ("security.lists", {SECURITY: {"releasability": "A; B;A", "handling_caveats": ["x", " "]}}),
    ("security.extended", {PRIORITY: "low", SECURITY: {"priority": None, "extensions": {"n": 1}}}),
]

FIXED = [
    *(message(f"json.{name}", data) for name, data in JSON_PAYLOADS.items()),
    *(message(name, data) for name, data in OTHER_PAYLOADS.items()),
    *(message(subject, f'{{"n": {n}}}') for n, subject in enumerate(SUBJECTS)),
    *(message(name, json.dumps({"case": name}), headers) for name, headers in HEADERS),
    message("repeat", '{"same": true}'),
    message("repeat", '{"same": true}'),
]

# Sections that switch on everything a record can carry, without run-dependent hashes.
ENRICHED = {
    "mission_metadata": {"enabled": True},
    "security_labels": {"enabled": True},
    "custody": {"enabled": True, "hash_metadata": False},
}
