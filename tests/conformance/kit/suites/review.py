"""Review packages: the same folders, files and content, under hashes that hold."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from kit.checks import check_dead_letters
from kit.compare import assert_same_items, assert_same_names
from kit.lab import ONE_AT_A_TIME, open_lab
from kit.masks import CLOCKS, ISO_UTC
from kit.messages import ENRICHED, Message
from kit.report import Report, require
from kit.stored import assert_layout, parse

PACKAGES = {"type": "review_package", "enabled": True, "directory": "out", "fsync": False}
# Settings of the sink, and whether some messages are refused.
SCENARIOS = {
    "default": ({}, False),
    "compact-without-payload": (
        {"pretty": False, "include_payload": False, "max_payload_bytes": 0},
        False,
    ),
    "small-payloads": ({"max_payload_bytes": 40}, True),
}
MISSIONS = [
    {"data_quality": {"score": 0.5, "note": "é"}, "artifact_references": [{"id": "a"}]},
    {"data_quality": None, "artifact_references": []},
    {"data_quality": [1], "artifact_references": None},
    {"data_quality": "good", "artifact_references": 1},
    {"data_quality": {}, "artifact_references": {"id": "a"}},
]
MASKS = {
    **CLOCKS,
    "created_at": lambda _, got: got.endswith("Z") and ISO_UTC.fullmatch(got[:-1] + "+00:00"),
}


def comparable(files: Mapping[str, bytes]) -> dict[str, Any]:
    """Each file's content. Listed hashes cover clocks, so they are checked and then left out."""
    found = {}
    for path, data in files.items():
        package, name = path.split("/")
        found[path] = parse(path, data) if name.endswith(".json") else data.hex()
        if name in ("manifest.json", "hashes.json"):
            for listed, claim in found[path]["files"].items():
                content = files[f"{package}/{listed}"]
                truth = {"sha256": hashlib.sha256(content).hexdigest(), "size_bytes": len(content)}
                require(claim == truth, f"{path} is wrong about {listed}")
            found[path]["files"] = sorted(found[path]["files"])
    return found


def run(options, scratch, report: Report) -> None:
    with open_lab(options, scratch) as lab:
        messages = lab.messages + [
            Message("ev.mission", b"1", {"Nats-Sinks-Mission-Metadata": json.dumps(mission)})
            for mission in MISSIONS
        ]
        for name, (settings, rejects) in SCENARIOS.items():
            sections = {"sink": {**PACKAGES, **settings}, **ENRICHED}
            trial = lab.trial({**sections, **(ONE_AT_A_TIME if rejects else {})}, messages)
            with report.check(f"{name}/paths"):
                assert_same_names(trial.reference.stored, trial.candidate.stored)
            with report.check(f"{name}/files"):
                want = comparable(trial.reference.stored)
                assert_same_items(want, comparable(trial.candidate.stored), MASKS)
            with report.check(f"{name}/layout"):
                stored = trial.candidate.stored
                documents = {path: stored[path] for path in stored if path.endswith(".json")}
                assert_layout(documents, pretty=settings.get("pretty", True))
            check_dead_letters(report, name, trial, rejects)
