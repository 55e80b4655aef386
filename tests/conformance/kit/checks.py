"""Checks that several suites apply to a trial."""

from kit.compare import Masks, assert_same_items, assert_same_names
from kit.lab import Outcome, Trial
from kit.masks import CLOCKS, DEAD_LETTER
from kit.report import Report, require
from kit.stored import parse, parse_all


def dead_letters_by_sequence(outcome: Outcome) -> dict[str, dict]:
    found = {}
    for message in outcome.dead_letters:
        body = parse("a dead letter", message.data)
        name = f"dead letter for sequence {body.get('stream_sequence')}"
        require(name not in found, f"{name} was published twice")
        found[name] = {"subject": message.subject, "headers": message.headers, "body": body}
    return found


def check_dead_letters(report: Report, name: str, trial: Trial, expected: bool = True) -> None:
    with report.check(f"{name}/dead-letters"):
        want = dead_letters_by_sequence(trial.reference)
        require(bool(want) == expected, f"faulty scenario: nats-sinks dead-lettered {len(want)}")
        assert_same_items(want, dead_letters_by_sequence(trial.candidate), DEAD_LETTER)


def check_files(
    report: Report, name: str, trial: Trial, rejects: bool = False, masks: Masks = CLOCKS
) -> None:
    """The same paths, the same records and the same dead letters."""
    with report.check(f"{name}/paths"):
        require(trial.reference.stored, "faulty scenario: nats-sinks stored nothing")
        assert_same_names(trial.reference.stored, trial.candidate.stored)
    with report.check(f"{name}/records"):
        assert_same_items(
            parse_all(trial.reference.stored), parse_all(trial.candidate.stored), masks
        )
    check_dead_letters(report, name, trial, rejects)
