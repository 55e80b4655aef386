"""What a record carries: metadata, mission metadata, security labels, payload modes."""

from kit.checks import check_files
from kit.lab import ONE_AT_A_TIME, file_sink, open_lab
from kit.messages import MISSION, PRIORITY, SECURITY, message, without_size_header
from kit.report import Report

METADATA_RULES = {
    "priority": {"default": "normal"},
    "classification": {"default": "internal"},
    "labels": {"default": ["base", "all"]},
    "rules": [
        {"subject": "ev.json.*", "priority": "high"},
        {"subject": "ev.json.>", "priority": "shadowed", "labels": "json; typed"},
        {"subject": "ev.*.plain", "classification": None, "labels": []},
    ],
}
METADATA_ENV = {
    "NATS_SINKS_PRIORITY_HEADER": "x-rank",
    "NATS_SINKS_LABELS_HEADER": "X-Tags",
    "NATS_SINKS_LABELS_DEFAULT": "one; two",
}
MISSION_RULES = {
    "enabled": True,
    "default": {"site": "default", "weight": 2.0},
    "rules": [
        {"subject": "ev.json.>", "metadata": {"site": "Kraków", "tags": ["a", {"b": None}]}},
        {"subject": "ev.text.>", "metadata": None},
    ],
}
# Configured profiles spell out these three fields: nats-sinks fails to inherit
# them from the message there, and a candidate is free to do better.
EXPLICIT = {"priority": "routine", "classification": "internal", "labels": ["configured"]}
SECURITY_RULES = {
    "enabled": True,
    "default": {**EXPLICIT, "owner": "platform"},
    "rules": [
        {"subject": "ev.json.>", "profile": {**EXPLICIT, "releasability": "EU;UK"}},
        {"subject": "ev.text.>", "profile": None},
    ],
}

SURVEY = {
    "name": "survey",
    "version": 2,
    "unknown_fields": "forbid",
    "required_fields": [{"name": "site", "type": "string", "max_length": 5}],
    "optional_fields": [{"name": "grade", "type": "integer", "enum": [1, 2]}],
}
GOOD_SURVEY = {"profile": "survey", "profile_version": 2, "site": "Malmö"}
ARTIFACT = {
    "profile": "nats-sinks.artifact-reference.v1",
    "artifact_id": "a-1",
    "uri": "s3://bucket/key",
    "media_type": "image/png",
    "sha256": "AB" * 32,
}
TRACK = {
    "profile": "nats-sinks.geo-temporal-track-fix.v1",
    "track_id": "t-1",
    "source_system": "van",
    "event_time": "2024-01-01T00:00:00Z",
}
OBJECT = {"profile": "nats-sinks.object-relationship.v1", "object_id": "o", "object_type": "part"}
MISSION_HEADERS = [
    GOOD_SURVEY,
    {**GOOD_SURVEY, "grade": 2},
    {**GOOD_SURVEY, "grade": 3},
    {**GOOD_SURVEY, "site": "Bergen"},
    {**GOOD_SURVEY, "profile_version": "2"},
    {**GOOD_SURVEY, "surprise": 1},
    ARTIFACT,
    {**ARTIFACT, "uri": "ftp://example.invalid/a"},
    {**ARTIFACT, "sha256": "ab"},
    {**TRACK, "heading": 360, "position_reference": {"latitude": -90}},
    {**TRACK, "position_reference": {"longitude": 180.5}},
    {**TRACK, "event_time": "noon"},
    {**OBJECT, "object_operation": "upsert"},
    {**OBJECT, "object_operation": "relationship_upsert"},
    {"profile": "nats-sinks.data-quality.v1", "confidence": 1.01},
    {"n": 2**53 - 1},
    {"n": 2**53},
    {"my_Token_name": 1},
    {"9lives": 1},
    {"line": "a\nb"},
    {"fill": "x" * 600},
    '{"a":' * 8 + "1" + "}" * 8,
    '{"a":' * 9 + "1" + "}" * 9,
    '{"a": 1, "a": 2}',
    "[1]",
    "{broken",
]
SECURITY_HEADERS = [
    {},
    {"classification": "internal", "releasability": ["EU"]},
    {"classification": "Internal"},
    {"releasability": "EU;Mars"},
    {"labels": ["a;b"]},
    {"owner": 7},
    {"profile": "other"},
    {"surprise": "x"},
    {"extensions": []},
    "{broken",
]
VALIDATION = {
    "mission_metadata": {"enabled": True, "max_bytes": 512, "profiles": [SURVEY]},
    "security_labels": {
        "enabled": True,
        "allowed_priorities": ["low"],
        "allowed_classifications": ["internal"],
        "allowed_releasability": ["EU"],
    },
}
VALIDATION_MESSAGES = [
    *(message("mission", "{}", {MISSION: value}) for value in MISSION_HEADERS),
    *(message("security", "{}", {SECURITY: value}) for value in SECURITY_HEADERS),
    message("security", "{}", {SECURITY: {}, PRIORITY: "inherited-and-not-allowed"}),
]


def run(options, scratch, report: Report) -> None:
    with open_lab(options, scratch) as lab:
        sink = {"sink": file_sink()}
        for name, sections in {
            "metadata-rules": {"message_metadata": METADATA_RULES},
            "mission-metadata": {"mission_metadata": MISSION_RULES},
            "security-labels": {"security_labels": SECURITY_RULES},
        }.items():
            check_files(report, name, lab.trial({**sink, **sections}))
        sections = {**sink, "consumer_management": {"headers_only": True}}
        check_files(report, "headers-only", lab.trial(sections, without_size_header(lab.messages)))
        check_files(report, "metadata-from-env", lab.trial(sink, env=METADATA_ENV))
        trial = lab.trial({**sink, **VALIDATION, **ONE_AT_A_TIME}, VALIDATION_MESSAGES)
        check_files(report, "header-validation", trial, rejects=True)
        for mode in ("json_only", "text_envelope", "bytes_envelope"):
            trial = lab.trial({"sink": file_sink(payload_mode=mode), **ONE_AT_A_TIME})
            check_files(report, f"mode-{mode}", trial, rejects=mode != "bytes_envelope")
