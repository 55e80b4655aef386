"""Generated messages at the edges of each stage's rules, and canonical JSON against Python's."""

from random import Random

from kit.checks import check_files
from kit.generated import json_text, number
from kit.generated_metadata import MISSIONS, SECURITY_LABEL, SURVEY_PROFILE, changed
from kit.lab import ONE_AT_A_TIME, file_sink, open_lab
from kit.messages import ENRICHED, LABELS, MISSION, PRIORITY, SECURITY, Message, message
from kit.report import Report

VALIDATION = {
    "mission_metadata": {"enabled": True, "profiles": [SURVEY_PROFILE]},
    "security_labels": {
        "enabled": True,
        "allowed_classifications": ["a"],
        "allowed_handling_caveats": ["a", "b"],
        "allowed_retention_categories": "a",
    },
}
SIZES = {
    "mission_metadata": {"enabled": True},
    "size_policy": {
        "enabled": True,
        "max_payload_bytes": 20,
        "max_header_count": 4,
        "max_header_name_bytes": 30,
        "max_header_value_bytes": 40,
        "max_headers_bytes": 90,
        "max_label_count": 3,
        "max_label_bytes": 6,
        "max_labels_bytes": 12,
        "max_mission_metadata_bytes": 20,
    },
}
# The metadata document holds clocks, whose length varies, so these stay clear of the very edge.
DOCUMENT_SIZES = {
    "size_policy": {
        "enabled": True,
        "max_payload_bytes": 6000,
        "max_standard_metadata_bytes": 4000,
        "max_normalized_record_bytes": 6000,
    }
}
LANES = {
    "enabled": True,
    "unknown_priority_action": "reject",
    "max_priority_value_length": 7,
    "lanes": [{"name": "fast", "priorities": ["high", "Straße"]}, {"name": "default"}],
}
PRIORITIES = ["high", "HIGH", " High ", "STRASSE", "straße", "", "default", "fast", "too-long"]


def claims(rng: Random) -> list[Message]:
    missions = ({MISSION: changed(rng, rng.choice(MISSIONS))} for _ in range(200))
    labels = ({SECURITY: changed(rng, SECURITY_LABEL), LABELS: "x;y"} for _ in range(60))
    return [message("claim", "{}", headers) for headers in (*missions, *labels)]


def around_each_bound() -> list[Message]:
    """One under, at, and one over. `é` takes two bytes."""
    found = []
    for step in (0, 1, 2):
        more = "x" * step
        found.append(message("size", "é" * 9 + "x" + more))
        found += [
            message("size", "", headers)
            for headers in (
                {f"X-{n}": "" for n in range(3 + step)},
                {"X" * 29 + more: ""},
                {"X": "é" * 19 + "x" + more},
                {"A": "é" * 20, "B": "é" * 20, "C": "x" * 6 + more},
                {LABELS: ";".join("aabcd"[: 3 + step])},
                {LABELS: "ééx" + more},
                {LABELS: "ééé;abcd;x" + more},
                {MISSION: f'{{ "a" : "ééééxxx{more}" }}'},
            )
        ]
    return found


def documents() -> list[Message]:
    sizes = [(0, 0), (0, 1000), (0, 4000), (3000, 0), (3500, 1500), (5500, 0)]
    return [message("size", "x" * body, {"X-Fill": "x" * fill}) for body, fill in sizes]


def json_values(rng: Random) -> list[Message]:
    """Custody hashes the canonical form, so equal hashes show that it is Python's."""
    makers = [lambda: number(rng), lambda: json_text(rng, 3)] * 20
    return [message("json", f"[{','.join(make() for _ in range(100))}]") for make in makers]


def run(options, scratch, report: Report) -> None:
    rng = Random(options.seed or 0)
    prioritised = [message("lane", "{}", {PRIORITY: word}) for word in PRIORITIES]
    lanes = {"delivery": {"batch_size": 1, "priority_lanes": LANES}}
    with open_lab(options, scratch) as lab:
        for name, sections, messages in (
            ("claims", VALIDATION, claims(rng)),
            ("sizes", SIZES, around_each_bound()),
            ("document-sizes", DOCUMENT_SIZES, documents()),
            ("lanes", lanes, prioritised),
        ):
            trial = lab.trial({"sink": file_sink(), **ONE_AT_A_TIME, **sections}, messages)
            check_files(report, name, trial, rejects=True)
        trial = lab.trial({"sink": file_sink(), **ENRICHED}, json_values(rng))
        check_files(report, "canonical-json", trial)
