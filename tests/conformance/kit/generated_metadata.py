"""Mission metadata and security labels: sound ones, each changed in a field or two."""

from random import Random
from typing import Any

TIME = "2024-01-01T00:00:00Z"
SCORES = "accuracy completeness confidence consistency granularity timeliness uniqueness validity"
QUALITY = {**dict.fromkeys(SCORES.split(), 0.5), "quality_source": "lab", "assessed_at": TIME}
ARTIFACT = {
    "profile": "nats-sinks.artifact-reference.v1",
    **dict.fromkeys(["artifact_id", "source", "relationship", "retention_category"], "a"),
    "classification": "internal",
    "uri": "s3://bucket/key",
    "media_type": "image/png",
    "sha256": "ab" * 32,
    "size_bytes": 1,
    "created_at": TIME,
    "labels": ["a"],
    "encryption": {"kind": "none"},
}
TRACK = {
    "profile": "nats-sinks.geo-temporal-track-fix.v1",
    **dict.fromkeys(["track_id", "source_system"], "t"),
    **dict.fromkeys(["event_time", "receive_time"], TIME),
    **dict.fromkeys(["speed", "heading", "confidence"], 1),
    "position_kind": "coordinates",
    "position_reference": {"latitude": 1, "longitude": 2},
    "precision_category": "full",
    "redaction_level": "none",
    "synthetic": True,
    "data_quality": QUALITY,
}
OBJECT_NAMES = """object_id object_type object_version source_system owner correlation_id
    schema_profile schema_version relationship_id relationship_type source_object_id
    target_object_id"""
OBJECT = {
    "profile": "nats-sinks.object-relationship.v1",
    **dict.fromkeys(OBJECT_NAMES.split(), "o"),
    **dict.fromkeys(["event_time", "receive_time"], TIME),
    "object_operation": "relationship_upsert",
    "tombstone": False,
    "data_quality": QUALITY,
}
SURVEY_PROFILE = {
    "name": "survey",
    "version": 1,
    "unknown_fields": "forbid",
    "max_depth": 3,
    "required_fields": [{"name": "site", "type": "string", "max_length": 8}],
    "optional_fields": [
        {"name": "grade", "type": "integer", "enum": [0, 1]},
        {"name": "depth", "type": "number"},
        {"name": "open", "type": "boolean"},
        {"name": "none", "type": "null"},
        {"name": "crew", "type": "array", "max_items": 1, "max_depth": 1},
        {"name": "tools", "type": "object", "max_fields": 1},
    ],
}
SURVEY = {"profile": "survey", "profile_version": 1, "site": "Malmö", "grade": 1, "depth": 1.5}
SURVEY |= {"open": True, "none": None, "crew": ["a"], "tools": {"a": 1}}
MISSIONS = [ARTIFACT, {"profile": "nats-sinks.data-quality.v1", **QUALITY}, TRACK, OBJECT, SURVEY]
SECURITY_LABEL = {
    "profile": "nats-sinks.security-label.v1",
    **dict.fromkeys(["priority", "classification", "owner", "originator", "policy_id"], "a"),
    **dict.fromkeys(["labels", "releasability", "handling_caveats"], ["a"]),
    "retention_category": "a",
    "extensions": {"n": 1},
}

NUMBERS = [0, 1, -1, 1.0, 0.5, 1.01, -0.0, 90, 90.5, -180, 181, 360, 360.5, 10 << 40, 1e300]
NUMBERS += [(10 << 40) + 1, 2**53 - 1, 2**53]
WORDS = ["", " ", "a", "A", " a ", "b", "a;b", "a\tb", "\u00a0", "1", "none", "grid", "upsert"]
WORDS += ["é" * (most + over) for most in (8, 64, 128, 256, 512) for over in (0, 1)]
WORDS += ["tombstone", "AB" * 32, "ab" * 31, "gg" * 32]
TIMES = ["2024-01-01", "20240101T10", "2024-02-30T00:00Z", "2024-W01-1", "2024-01-01 10:00+0530"]
URIS = ["https://h/a", "https:///a", "HTTPS://h", "http://h", "urn:a", "file:", "oci://[::1]/a"]
CONTAINERS = [[], {}, ["a"], ["a", "a"], [" "], ["a;b"], [1], [None], [["a"]], {"a": 1, "b": 2}]
CONTAINERS += [{"a": {"b": {}}}, {"token": 1}, {"accuracy": 2}, {"latitude": "1"}]
VALUES = [None, True, False, *NUMBERS, *WORDS, *TIMES, *URIS, *CONTAINERS]


def change(rng: Random, document: dict) -> dict:
    """A copy in which one field, perhaps an inner or a new one, is replaced or left out."""
    key = rng.choice([*document, "extra"])
    value: Any = document.get(key)
    roll = rng.random()
    if roll < 0.1:
        return {name: kept for name, kept in document.items() if name != key}
    if isinstance(value, dict) and roll < 0.6:
        return {**document, key: change(rng, value)}
    if isinstance(value, str) and roll < 0.25:
        return {**document, key: rng.choice([f" {value}", f"{value} ", value.upper(), value[:-1]])}
    return {**document, key: rng.choice(VALUES)}


def changed(rng: Random, document: dict) -> dict:
    once = change(rng, document)
    return change(rng, once) if rng.random() < 0.2 else once
