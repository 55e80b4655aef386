"""Verdicts, exit codes and effective configs against the recorded cases."""

import json
from pathlib import Path

from kit.cases import Runner, binary_runner, load_cases, reference_runner
from kit.compare import assert_same
from kit.processes import last_words, run_once
from kit.report import Report, require

EXIT_CODES = {"accept": 0, "reject": 2}
COMMAND_LINES = {
    "--version": 0,
    "--help": 0,
    "no-such-command": 2,
    "validate": 2,
    "validate no-such-file.json": 2,
    "show-effective-config no-such-file.json": 2,
}


def with_verdict(reference: Runner, case: dict, scratch: Path) -> dict:
    """The case, with what nats-sinks makes of it now."""
    if reference("validate", case, scratch).returncode != 0:
        return {**case, "verdict": "reject"}
    effective = json.loads(reference("show-effective-config", case, scratch).stdout)
    return {**case, "verdict": "accept", "effective": effective}


def assert_case(run_case: Runner, case: dict, scratch: Path) -> None:
    result = run_case("validate", case, scratch)
    allowed = EXIT_CODES.values() if "either" in case else [EXIT_CODES[case["verdict"]]]
    blame = f" at {case['field'] or 'the top level'}" if "field" in case else ""
    require(
        result.returncode in allowed,
        f"reference {case['verdict']}s{blame}, candidate exits {result.returncode}: "
        + last_words(result.stderr or result.stdout),
    )
    require(result.returncode == 0 or result.stderr.strip(), "rejected with nothing on stderr")
    if "effective" in case:
        result = run_case("show-effective-config", case, scratch)
        require(result.returncode == 0, f"show-effective-config exits {result.returncode}")
        assert_same({"effective": case["effective"]}, {"effective": json.loads(result.stdout)})


def run(options, scratch: Path, report: Report) -> None:
    program = options.bin_dir / "nats-sink"
    run_case = (
        reference_runner() if options.bin_dir == options.reference_dir else binary_runner(program)
    )
    cases = load_cases(options.cases)
    require(cases, f"{options.cases} holds no cases")
    for case in cases:
        with report.check(case["id"]):
            assert_case(run_case, case, scratch)
    for line, expected in COMMAND_LINES.items():
        with report.check(f"command-line/{line}"):
            status = run_once([program, *line.split()], scratch).returncode
            require(status == expected, f"reference exits {expected}, candidate {status}")
