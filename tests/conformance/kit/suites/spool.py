"""Spool files, and each side replaying a spool that the other wrote."""

import re
import shutil
from dataclasses import dataclass

import nats_sinks

from kit.checks import check_dead_letters
from kit.compare import assert_same, assert_same_items, assert_same_names
from kit.keys import b64, encryption, key_bytes
from kit.lab import Lab, Outcome, Side, Trial, file_sink, open_lab
from kit.masks import CLOCKS
from kit.messages import ENRICHED
from kit.report import Report, require
from kit.stored import assert_layout, parse, parse_all, read_output

SPOOL = {"type": "spool", "directory": "out", "fsync": False}
SCENARIOS = {
    "gcm": {"encryption": encryption("spool")},
    "ccm-fifo-kept": {
        "encryption": encryption("spool", algorithm="aes-256-ccm", tag_length=12),
        "drain_ordering": "fifo",
        "delete_after_replay": False,
        "include_metadata": False,
    },
    "plain-pretty": {"allow_unencrypted": True, "pretty": True, "payload_mode": "bytes_envelope"},
}
RUN_DEPENDENT = ("nonce", "ciphertext", "plaintext_sha256", "plaintext_size_bytes")


@dataclass
class Replay:
    exit_status: int
    counts: dict[str, str]
    left_in_spool: list[str]
    records: dict[str, dict]


def opened(outcome: Outcome, settings: dict) -> dict[str, dict]:
    """Spool files with their record decrypted by nats-sinks' API."""
    wrappers = parse_all(outcome.stored)
    for name, wrapper in wrappers.items():
        if sealed := wrapper.get("encrypted_record"):
            key = nats_sinks.EncryptionConfig(**settings["encryption"])
            wrapper["decrypted"] = parse(name, nats_sinks.decrypt_payload(sealed, config=key))
            for field in RUN_DEPENDENT:
                sealed[nats_sinks.ENCRYPTED_PAYLOAD_KEY].pop(field, None)
    return wrappers


def replay(lab: Lab, side: Side, source: Outcome, settings: dict, *flags: str) -> Replay:
    """Replay a copy of the source's spool into a file sink."""
    directory = lab.new_directory()
    spool = shutil.copytree(source.directory / "out", directory / "spool")
    sink = {**SPOOL, **settings, "directory": "spool"}
    configs = [
        lab.write_config(directory / "spool.json", {"sink": sink}),
        lab.write_config(directory / "target.json", {"sink": file_sink()}),
    ]
    result = side.call("nats-sink", "replay-spool", *configs, *flags, directory=directory)
    counts = dict(re.findall(r"(\w+)=(\d+)", result.stdout))
    left = sorted(path.name for path in spool.glob("*.spool.json"))
    return Replay(result.returncode, counts, left, parse_all(read_output(directory)))


def assert_same_replay(want: Replay, got: Replay) -> None:
    for field in ("exit_status", "counts", "left_in_spool"):
        assert_same({field: getattr(want, field)}, {field: getattr(got, field)})
    assert_same_items(want.records, got.records, CLOCKS)


def check_replays(lab: Lab, report: Report, name: str, trial: Trial, settings: dict) -> None:
    reference = replay(lab, lab.reference, trial.reference, settings)
    require(
        len(reference.records) == len(trial.messages), "faulty scenario: reference replay is short"
    )
    with report.check(f"{name}/candidate-replays-reference"):
        assert_same_replay(reference, replay(lab, lab.candidate, trial.reference, settings))
    with report.check(f"{name}/reference-replays-candidate"):
        assert_same_replay(reference, replay(lab, lab.reference, trial.candidate, settings))
    variants = {"first-seven": (settings, "--max-records", "7")}
    if name == "gcm":
        wrong_key = {"encryption": {**settings["encryption"], "key_b64": b64(key_bytes("other"))}}
        variants["dry-run"] = (settings, "--dry-run")
        variants["zero-records"] = (settings, "--max-records", "0")
        variants["wrong-key"] = (wrong_key,)
    for variant, arguments in variants.items():
        with report.check(f"{name}/replay-{variant}"):
            want = replay(lab, lab.reference, trial.reference, *arguments)
            assert_same_replay(want, replay(lab, lab.candidate, trial.reference, *arguments))


def run(options, scratch, report: Report) -> None:
    with open_lab(options, scratch) as lab:
        for name, settings in SCENARIOS.items():
            trial = lab.trial({"sink": {**SPOOL, **settings}, **ENRICHED})
            with report.check(f"{name}/paths"):
                assert_same_names(trial.reference.stored, trial.candidate.stored)
            with report.check(f"{name}/records"):
                want = opened(trial.reference, settings)
                assert_same_items(want, opened(trial.candidate, settings), CLOCKS)
            with report.check(f"{name}/layout"):
                assert_layout(trial.candidate.stored, pretty="pretty" in settings)
            check_dead_letters(report, name, trial, expected=False)
            check_replays(lab, report, name, trial, settings)
