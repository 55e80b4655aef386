"""Metrics snapshots, and each side's nats-sink-metrics reading the other's."""

import json
from pathlib import Path

from kit.compare import assert_same
from kit.lab import ONE_AT_A_TIME, Lab, Outcome, Side, file_sink, open_lab
from kit.masks import RUN_GAP_SECONDS, number_within
from kit.messages import Message
from kit.report import Report, require

SNAPSHOT = "state/metrics.json"
PATIENT = {"minimum_wait_ms": 30000, "timeout_ms": 30000}
SECTIONS = {
    "sink": file_sink(payload_mode="json_only"),
    "metrics": {"enabled": True, "namespace": "kit", "snapshot_file": SNAPSHOT},
    "size_policy": {"enabled": True, "max_payload_bytes": 1000},
    **ONE_AT_A_TIME,
}
SNAPSHOT_MASKS = {
    **dict.fromkeys(("sum", "min", "max", "last"), number_within(float("inf"))),
    **dict.fromkeys(
        ("generated_at_epoch_seconds", "last_sink_success_epoch_seconds", "last_success_timestamp"),
        number_within(RUN_GAP_SECONDS),
    ),
}
FANOUT = {
    **ONE_AT_A_TIME,
    "metrics": SECTIONS["metrics"],
    "sink": {"type": "fanout"},
    "sinks": {name: file_sink(name) for name in ("main", "spare")},
    "routing": {
        "enabled": True,
        "mode": "all",
        "no_match": "ignore",
        "routes": [
            {"name": "both", "match": {"subject": "ev.a.*"}, "targets": ["main"]},
            {
                "name": "one",
                "match": {"subject": "ev.a.one"},
                "targets": [{"sink": "spare", "required": False, **PATIENT}],
            },
        ],
    },
}
PER_WRITE_COUNTERS = ("sink_batches_written_total", "batches_written_total")
PER_WRITE_OBSERVATIONS = (
    "sink_batch_write_seconds",
    "batch_write_seconds",
    "event_age_at_receive_seconds",
    "event_age_at_store_seconds",
)
HAND_MADE = {
    "schema": "nats_sinks.metrics.snapshot.v1",
    "namespace": "made",
    "generated_at_epoch_seconds": 1000.5,
    "counters": {"messages_acked_total": 12, "messages_received_total": 3},
    "gauges": {"current_batch_messages": 2.0},
    "observations": {"nats_fetch_seconds": {"count": 3, "sum": 1 / 3, "min": 1e-7, "max": 1e15}},
    "labeled_metrics": [
        {"name": "messages_acked_total", "kind": "counter", "value": 4, "labels": {"family": "a.b"}}
    ],
}
EITHER_WAY = [
    "show --format json",
    "show --format shell --include-legacy",
    "get messages_dlq_total",
]
# snapshot -> commands, whose second argument is the snapshot's path
COMMANDS = {
    "candidate": [*EITHER_WAY, "show --format prometheus"],
    "reference": [*EITHER_WAY, "show --format prometheus", "show --format names --kind counter"],
    "hand-made": [
        "show --format jsonl",
        "show --format shell --sort value --reverse",
        "show --format prometheus --namespace other",
        "show --format names --metric *_total --metric *.sum --include-legacy",
        "show --format names --stale-after-seconds 60",
        "show --format names --stale-after-seconds 60 --allow-stale",
        "get nats_fetch_seconds.sum",
        "get messages_received_total",
        "get no_such_metric --default 0",
    ],
    "wrong-schema": ["show"],
    "not-json": ["get messages_acked_total"],
}


def snapshot(outcome: Outcome) -> dict:
    """The snapshot without the entries that depend on connection handling."""
    content = json.loads((outcome.directory / SNAPSHOT).read_bytes())
    counters = content["counters"]
    content["counters"] = {
        k: v for k, v in counters.items() if not k.startswith("nats_connection_")
    }
    content["observations"].get("nats_fetch_seconds", {}).pop("count", None)
    return content


def answer(lab: Lab, side: Side, command: str, path: Path) -> dict:
    """Exit status and output, without the wording of descriptions."""
    verb, *flags = command.split()
    result = side.call("nats-sink-metrics", verb, path, *flags, directory=lab.scratch)
    output = result.stdout.splitlines()
    if "json" in flags:
        output = json.loads(result.stdout or "null")
    elif "jsonl" in flags:
        output = [json.loads(line) for line in output]
    else:
        output = [
            " ".join(line.split()[:3]) if line.startswith("# HELP") else line for line in output
        ]
    return {"exit_status": result.returncode, "output": output}


def run(options, scratch, report: Report) -> None:
    with open_lab(options, scratch) as lab:
        trial = lab.trial(SECTIONS)
        with report.check("snapshot"):
            assert_same(snapshot(trial.reference), snapshot(trial.candidate), SNAPSHOT_MASKS)
        with report.check("fan-out"):
            subjects = ("ev.a.one", "ev.b", "ev.a.two", "ev.a.one")
            fanned = lab.trial(FANOUT, [Message(subject, b"{}") for subject in subjects])
            want = snapshot(fanned.reference)
            # We count each of the five writes to a named sink, as docs/compatibility.md lists.
            want["counters"] |= dict.fromkeys(PER_WRITE_COUNTERS, 5)
            for name in PER_WRITE_OBSERVATIONS:
                want["observations"][name]["count"] = 5
            assert_same(want, snapshot(fanned.candidate), SNAPSHOT_MASKS)
        (scratch / "hand-made").write_text(json.dumps(HAND_MADE))
        (scratch / "wrong-schema").write_text(json.dumps({**HAND_MADE, "schema": "other"}))
        (scratch / "not-json").write_text("{")
        for source, commands in COMMANDS.items():
            for command in commands:
                with report.check(f"{source}-snapshot/{command}"):
                    live = source in trial.results
                    path = trial.outcome(source).directory / SNAPSHOT if live else scratch / source
                    want = answer(lab, lab.reference, command, path)
                    require(not live or want["exit_status"] == 0, "nats-sinks cannot read it")
                    got = answer(lab, lab.candidate, command, path)
                    assert_same(want, got, {"description": lambda _, text: isinstance(text, str)})
        with report.check("describe"):
            want, got = (
                side.call("nats-sink-metrics", "describe", "--format", "json", directory=scratch)
                for side in (lab.reference, lab.candidate)
            )
            kinds = [{m["name"]: m["kind"] for m in json.loads(r.stdout)} for r in (want, got)]
            assert_same(*kinds)
