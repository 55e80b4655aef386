"""Changed configs of fan-out, named sinks, logging and overrides, beside the live reference."""

import copy
import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kit.cases import binary_runner, reference_runner
from kit.report import Report
from kit.suites.config import assert_case, with_verdict

SAMPLE = 400
FIELDS = Path(__file__).resolve().parents[2] / "fields.json"
Place = tuple[str | int, ...]

NATS = {"stream": "S", "consumer": "c", "subject": "ev.>"}
FILE = {"type": "file", "directory": "out"}
SINKS = {"a": FILE, "b": {"type": "http", "url": "https://api.example.invalid/in"}}
MATCH = {
    "subject": "ev.*",
    "priority": ["p"],
    "classification": "c",
    "labels_all": ["a"],
    "labels_any": "a;b",
    "labels_none": ["c"],
    "headers": [{"name": "X-Route", "values": ["v"]}],
}
OPTIONAL = {"sink": "b", "required": False, "minimum_wait_ms": 200, "timeout_ms": 2000}
ROUTES = {
    "no_match": "default_route",
    "default_targets": [{"sink": "a", "required": False}],
    "target_sink_types": {"a": "file"},
    "routes": [
        {"name": "a", "match": MATCH, "targets": ["a", OPTIONAL]},
        {"name": "b", "match": {"labels_none": "c"}, "targets": "b"},
    ],
}
ROUTING = {"enabled": True, "mode": "all", **ROUTES}
BASES = {
    "long": {"sink": {"type": "fanout"}, "sinks": SINKS, "routing": ROUTING},
    "inline": {"sink": {"type": "fanout", "sinks": SINKS, "route_match_mode": "all", **ROUTES}},
    "draft": {
        "sink": FILE,
        "routing": ROUTING,
        "logging": {"level": "INFO", "payload_logging": False},
    },
}
REMOVE = object()
WORDS = ["", " ", "a", "A", " a ", "b", "c", "a;b", "a.b", "a b", "é", "a\nb", "a\x1fb", "a\x1f"]
WORDS += ["1", "true", "off", "debug", " Error ", "file", " FILE ", "fanout", "ignore", "first"]
WORDS += ["a" * 128, "a" * 129, "é" * 512, "a" * 513, ">"]
NUMBERS = [0, 1, -1, 1.0, 1.5, 1e22, 199, 2001, 60000, 60001, 300000, 300001]
VALUES = [REMOVE, None, True, False, [], {}, [None], [1], ["a", "a"], ["a", " "], *NUMBERS, *WORDS]
# nats-sinks would match on the Python repr of these; we refuse them.
TEXT_ONLY = ("priority", "classification", "labels_all", "labels_any", "labels_none", "values")
# The settings of sinks and of `nats` have recorded cases of their own.
LEFT_ALONE = ("nats", "directory", "url")
# nats-sinks takes any text for these, and fails later; we refuse a malformed name at once.
NAMING = [f"NATS_SINKS_NATS_{name}" for name in ("STREAM", "CONSUMER", "SUBJECT")]
SOUND_NAMES = ["a", "A", "a;b", "é", "1", "true", "a" * 129]


def places(value: Any, place: Place = ()) -> Iterator[Place]:
    if isinstance(value, dict | list):
        keys = [*value, "extra"] if isinstance(value, dict) else range(len(value))
        for key in keys:
            if key not in LEFT_ALONE:
                yield (*place, key)
                if key != "extra":
                    yield from places(value[key], (*place, key))


def is_compared(place: Place, value: Any) -> bool:
    if place[-1] == "default_targets" and value == []:
        return False  # nats-sinks refuses its own default.
    if place[-2:] == ("target_sink_types", "extra"):
        return value == "a"  # nats-sinks takes null for the type of a sink that does not exist.
    if place[-1] == "extra":
        return value in (None, "a")
    if isinstance(place[-1], int) and place[-2] in TEXT_ONLY:
        return not isinstance(value, dict | list)
    return not (place[-1] in TEXT_ONLY and isinstance(value, dict))


def changes(config: dict) -> list[tuple[Place, Any]]:
    return [(at, value) for at in places(config) for value in VALUES if is_compared(at, value)]


def changed(config: dict, place: Place, value: Any) -> dict:
    # Through text, so that parts which the bases share are copied apart.
    config = parent = json.loads(json.dumps(config))
    for step in place[:-1]:
        parent = parent[step]
    if value is REMOVE:
        del parent[place[-1]]
    else:
        parent[place[-1]] = copy.deepcopy(value)
    return config


def describe(place: Place, value: Any) -> str:
    return ".".join(map(str, place)) + (" removed" if value is REMOVE else f"={value!r:.20}")


def all_cases(chance: random.Random) -> Iterator[dict]:
    """Every single change, some pairs of them, and every override with every word."""
    for name, sections in BASES.items():
        base = {"nats": NATS, **sections}
        for change in changes(base):
            config, label = changed(base, *change), f"{name}/{describe(*change)}"
            yield {"id": label, "config": json.dumps(config)}
            if chance.random() < 0.2:
                second = chance.choice(changes(config))
                config, label = changed(config, *second), f"{label} and {describe(*second)}"
                yield {"id": label, "config": json.dumps(config)}
    plain = json.dumps({"nats": NATS, "sink": FILE})
    for variable in json.loads(FIELDS.read_text())["env_overrides"]:
        for word in SOUND_NAMES if variable in NAMING else WORDS:
            yield {"id": describe((variable,), word), "config": plain, "env": {variable: word}}


def run(options, scratch: Path, report: Report) -> None:
    chance = random.Random(options.seed or 0)
    reference, candidate = reference_runner(), binary_runner(options.bin_dir / "nats-sink")
    for case in chance.sample(list(all_cases(chance)), SAMPLE):
        with report.check(case["id"]):
            assert_case(candidate, with_verdict(reference, case, scratch), scratch)
