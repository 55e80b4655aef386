"""stream-plan and export-catalogue-manifest print what nats-sinks prints."""

import json
import re
import subprocess
from itertools import product
from pathlib import Path
from subprocess import CompletedProcess

from kit.cases import binary_runner, reference_runner
from kit.compare import assert_same
from kit.report import Report, require
from kit.suites.examples import OBTAIN

PLAN, MANIFEST = "stream-plan", "export-catalogue-manifest"
FILE = {"type": "file", "directory": "out"}
NATS = {"stream": "S", "consumer": "c", "subject": "o.>"}
ROUTE = {
    "name": "r",
    "match": {"subject": "o.x"},
    "targets": ["z", {"sink": "a", "required": False}],
}
HINTS = {"profile": "a", "schema_profile": "é", "schema_version": 1.5, "retention_category": [1]}
CONFIGS = {
    "plain": {},
    "quoted": {"nats": {**NATS, "stream": "é'x", "subject": "a'b.ü"}},
    "secret": {"nats": {**NATS, "user": "u", "password": "dummy-secret"}},
    "filters": {"consumer_management": {"filter_subjects": ["o.b", "o.a.*"]}},
    "same-filter": {"consumer_management": {"filter_subjects": ["o.>"]}},
    "labels": {"message_metadata": {"labels": {"default": "b;a"}, "priority": {"default": " hi "}}},
    "hints": {
        "mission_metadata": {"enabled": True, "allowed_profiles": ["z", "a"], "default": HINTS}
    },
    "hints-off": {"mission_metadata": {"default": HINTS}},
    "fanout": {
        "sink": {"type": "fanout"},
        "sinks": {"z": FILE, "a": {**FILE, "directory": "other"}},
        "routing": {
            "enabled": True,
            "mode": "all",
            "no_match": "default_route",
            "default_targets": ["z"],
            "routes": [ROUTE],
        },
    },
}
PLAN_FLAGS = [
    *(
        f"--retention {retention} --discard {discard} --storage {storage}"
        for retention, discard, storage in product(
            ("limits", "interest", "WorkQueue"), ("old", "new"), ("file", "memory")
        )
    ),
    *(f"--replicas {count}" for count in (0, 2, 5, 6)),
    *(f"--duplicate-window-seconds {seconds}" for seconds in (0, 119, 604800, 604801)),
    "--retention interest --storage memory --duplicate-window-seconds 1 --format JSON",
    "--retention forever",
    "--format xml",
]


def without_prose(plan: str) -> object:
    """The wording of notes is free, and so is a warning's after the setting that it names."""
    if plan.startswith("{"):
        parsed = json.loads(plan)
        topics = [warning.split()[0] for warning in parsed["warnings"]]
        return [list(parsed), {**parsed, "notes": len(parsed["notes"]), "warnings": topics}]
    facts, _, prose = plan.partition("Notes:\n")
    notes, heading, warnings = prose.partition("Warnings:\n")
    return [facts.splitlines(), notes.count("  - "), heading, re.findall(r"  - (\S+)", warnings)]


def assert_same_manifest(want: str, got: str) -> None:
    require("dummy-secret" not in got, "a secret is shown")
    left, right = json.loads(want), json.loads(got)
    require(got == json.dumps(right, indent=2, sort_keys=True) + "\n", "the layout differs")
    # Our config has settings that nats-sinks lacks.
    assert_same(left.pop("redacted_config"), right.pop("redacted_config"))
    assert_same(left, right, exact=True)


class Sides:
    def __init__(self, options, scratch: Path) -> None:
        self.runners = reference_runner(), binary_runner(options.bin_dir / "nats-sink")
        self.folders = scratch / "reference", scratch / "candidate"
        for folder in self.folders:
            folder.mkdir()

    def run(self, line: str, config: str) -> list[CompletedProcess]:
        command, *flags = line.split(" ")
        case = {"config": config, "flags": flags}
        want, got = (
            run(command, case, folder)
            for run, folder in zip(self.runners, self.folders, strict=True)
        )
        require(want.returncode == got.returncode, f"exits {got.returncode}: {got.stderr}")
        return [want, got]

    def compare(self, line: str, config: str) -> None:
        want, got = (result.stdout for result in self.run(line, config))
        if not want or "--output" in line:
            assert_same(want, got)
        elif line.startswith(PLAN):
            assert_same(without_prose(want), without_prose(got), exact=True)
        else:
            assert_same_manifest(want, got)


def run(options, scratch: Path, report: Report) -> None:
    sides = Sides(options, scratch)
    configs = {
        name: json.dumps({"nats": NATS, "sink": FILE, **own}) for name, own in CONFIGS.items()
    }
    examples = Path(subprocess.check_output([OBTAIN, "nats-sinks-examples"], text=True).strip())
    for path in sorted(examples.rglob("*config*.json")):
        configs[str(path.relative_to(examples))] = path.read_text(encoding="utf-8")
    for name, config in configs.items():
        with report.check(name):
            require(sides.run(PLAN, config)[0].returncode == 0, "faulty scenario: it is refused")
            for line in (PLAN, f"{PLAN} --format json", MANIFEST):
                sides.compare(line, config)
    for flags in PLAN_FLAGS:
        with report.check(f"{PLAN} {flags}"):
            sides.compare(f"{PLAN} {flags}", configs["plain"])
    with report.check("dataset-name"):
        for name in ("", "zürich"):
            sides.compare(f"{MANIFEST} --dataset-name={name}", configs["plain"])
    with report.check("output"):
        for flags in ("", " --dataset-name refused", " --dataset-name new --overwrite"):
            sides.compare(f"{MANIFEST} --output new/m.json{flags}", configs["plain"])
            assert_same_manifest(*((side / "new/m.json").read_text() for side in sides.folders))
