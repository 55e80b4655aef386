"""Config cases: the file format, and running a command on one."""

import json
import os
from collections.abc import Callable
from contextlib import chdir, redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from subprocess import CompletedProcess
from unittest.mock import patch

from kit.processes import environment, run_once

# (command, case, directory for the config file) -> result
Runner = Callable[[str, dict, Path], CompletedProcess]


def load_cases(path: Path) -> list[dict]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines if line.strip()]


def save_cases(path: Path, cases: list[dict]) -> None:
    path.write_text("".join(json.dumps(case, separators=(",", ":")) + "\n" for case in cases))


def write_config(case: dict, directory: Path) -> Path:
    path = directory / "config.json"
    path.write_bytes(case["config"].encode())
    return path


def binary_runner(program: Path) -> Runner:
    def run(command: str, case: dict, directory: Path) -> CompletedProcess:
        arguments = [program, command, write_config(case, directory), *case.get("flags", [])]
        return run_once(arguments, directory, case.get("env"))

    return run


def reference_runner() -> Runner:
    """nats-sinks' own command line, called in this process to save its start-up time."""
    from nats_sinks.cli.main import app
    from typer.main import get_command

    command_line = get_command(app)

    def run(command: str, case: dict, directory: Path) -> CompletedProcess:
        arguments = [command, str(write_config(case, directory)), *case.get("flags", [])]
        with (
            chdir(directory),
            patch.dict(os.environ, environment(directory, case.get("env")), clear=True),
            redirect_stdout(StringIO()) as stdout,
            redirect_stderr(StringIO()) as stderr,
        ):
            try:
                status = command_line.main(arguments)
            except SystemExit as stop:
                status = stop.code
        return CompletedProcess(arguments, status, stdout.getvalue(), stderr.getvalue())

    return run
