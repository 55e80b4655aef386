#!/usr/bin/env python3
"""Check a directory of binaries against nats-sinks 0.4.3 (the reference)."""

import argparse
import importlib
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from kit.report import Report, Skip
from kit.servers import use_port_block
from kit.suites import SUITES

HERE = Path(__file__).resolve().parent


def absolute(text: str) -> Path:
    return Path(os.path.abspath(text))


def bin_directory(text: str) -> Path:
    """Accept either a directory of programs or the prefix above it."""
    path = absolute(text)
    return path / "bin" if (path / "bin" / "nats-sink").is_file() else path


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--bin-dir", type=bin_directory, metavar="DIR", help="the candidate's binaries")
    add(
        "--reference-dir", type=bin_directory, metavar="DIR", help="nats-sinks' virtual environment"
    )
    add("--server", type=absolute, metavar="PATH", help="nats-server")
    add("--suite", nargs="+", action="extend", choices=SUITES, metavar="NAME")
    add("--list", action="store_true", help="name the suites and exit")
    add("--jobs", type=int, default=1, metavar="N", help="suites to run at once (default: 1)")
    add("--cases", type=absolute, default=HERE / "config-cases.jsonl", metavar="FILE")
    add("--seed", type=int, metavar="N", help="add generated messages to the fixed set")
    for program in ("mariadbd", "minio"):
        default = shutil.which(program)
        add(f"--{program}", type=absolute, default=default, metavar="PATH", help="default: on PATH")
    add("--palantir-python", type=absolute, metavar="PATH", help="a Python with Palantir's SDKs")
    options = parser.parse_args()
    options.suite = list(dict.fromkeys(options.suite or SUITES))
    if options.list:
        return options
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    if not options.bin_dir or not (options.bin_dir / "nats-sink").is_file():
        parser.error("--bin-dir must hold nats-sink")
    if options.reference_dir and not (options.reference_dir / "python").is_file():
        parser.error("--reference-dir must be a virtual environment with nats-sinks installed")
    if options.suite != ["config"] and not (options.reference_dir and options.server):
        parser.error("every suite but config needs --reference-dir and --server")
    return options


def enter_reference_interpreter(reference_dir: Path) -> None:
    """Restart under nats-sinks' Python, which has its API and the database clients."""
    if Path(sys.executable).parent.resolve() != reference_dir.resolve():
        python = str(reference_dir / "python")
        os.execv(python, [python, *sys.argv])


def run_suite(options: argparse.Namespace, name: str) -> Report:
    report = Report(name)
    use_port_block(list(SUITES).index(name), len(SUITES))
    started = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="conformance-") as scratch:
        try:
            importlib.import_module(f"kit.suites.{name}").run(options, Path(scratch), report)
        except Skip as reason:
            print(f"SKIP {name}: {reason}", flush=True)
            return report
        except Exception as error:
            report.fail("suite", f"stopped early: {type(error).__name__}: {error}")
    print(f"---- {name}: {time.monotonic() - started:.1f} s", flush=True)
    return report


def run_suites(options: argparse.Namespace) -> list[Report]:
    # Forked workers keep our signal handlers, so ending the pool unwinds them too.
    with multiprocessing.get_context("fork").Pool(options.jobs) as pool:
        reports = pool.map(partial(run_suite, options), options.suite, chunksize=1)
        pool.close()
        pool.join()
    return reports


def main() -> int:
    options = parse_options()
    if options.list:
        for name, summary in SUITES.items():
            print(f"{name:9} {summary}")
        return 0
    if options.reference_dir:
        enter_reference_interpreter(options.reference_dir)
    # Unwind through every cleanup on a signal. Having a handler also means that
    # children never inherit an ignored SIGINT from a background shell.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        reports = run_suites(options)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    failed = sum(report.failed for report in reports)
    print(f"{sum(report.passed for report in reports)} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
