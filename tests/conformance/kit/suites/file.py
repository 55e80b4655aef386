"""File sink: names, records, byte layout and duplicate handling."""

import shutil

from kit.checks import check_files
from kit.compare import assert_same, assert_same_items
from kit.lab import ONE_AT_A_TIME, Lab, Trial, file_sink, open_lab
from kit.report import Report, require
from kit.stored import assert_layout

BY_HASH = {"filename_strategy": "payload_sha256"}
# name -> (sink settings, whether some messages are refused)
SCENARIOS = {
    "flat-pretty": ({"partition_by_subject": False, "pretty": True, "extension": ".txt"}, False),
    "gzip": ({"compression": "gzip"}, False),
    "gzip-own-extension": ({"compression": "gzip", "extension": ".json"}, False),
    "no-metadata": ({"include_metadata": False}, False),
    "by-message-id": ({"filename_strategy": "message_id"}, True),
    "by-hash-skip": (BY_HASH, False),
    "by-hash-overwrite": ({**BY_HASH, "duplicate_policy": "overwrite"}, False),
    "by-hash-fail": ({**BY_HASH, "duplicate_policy": "fail"}, True),
}
CONSUMER_SETTINGS = {
    "filter_subjects": ["ev.json.*", "ev.meta.>"],
    "ack_wait_seconds": 45,
    "max_deliver": 7,
    "max_ack_pending": 500,
}


def check_consumer(report: Report, name: str, trial: Trial) -> None:
    """A durable made by one side must suit the other, or a rollback fails on drift."""
    with report.check(f"{name}/consumer"):
        assert_same(trial.reference.consumer["config"], trial.candidate.consumer["config"])


def check_defaults(lab: Lab, report: Report) -> None:
    sections = {"sink": {"type": "file", "directory": "out"}, "dead_letter": {"enabled": False}}
    trial = lab.trial(sections)
    check_files(report, "defaults", trial)
    check_consumer(report, "defaults", trial)
    with report.check("defaults/layout"):
        assert_layout(trial.candidate.stored)
    with report.check("defaults/exit-on-sigint"):
        assert_same(trial.reference.exit_status, trial.candidate.exit_status)
    with report.check("defaults/keeps-files-written-by-nats-sinks"):
        source = trial.reference.directory / "out"
        again = lab.consume(
            lab.candidate, sections, prepare=lambda target: shutil.copytree(source, target / "out")
        )
        assert_same_items(trial.reference.stored, again.stored, {})
        require(not again.dead_letters, "existing files were treated as failures")


def run(options, scratch, report: Report) -> None:
    with open_lab(options, scratch) as lab:
        check_defaults(lab, report)
        for name, (settings, rejects) in SCENARIOS.items():
            trial = lab.trial({"sink": file_sink(**settings), **(ONE_AT_A_TIME if rejects else {})})
            check_files(report, name, trial, rejects)
            with report.check(f"{name}/layout"):
                assert_layout(
                    trial.candidate.stored, "pretty" in settings, "compression" in settings
                )
        trial = lab.trial({"sink": file_sink(), "consumer_management": CONSUMER_SETTINGS})
        check_files(report, "filtered", trial)
        check_consumer(report, "filtered", trial)
