"""Measures nats-sink beside nats-sinks 0.4.3 and each destination's ceiling, on Linux.

It starts its own servers on loopback, and checks after every turn that all messages are stored.
docs/performance.md has the method.
"""

import argparse
import json
import os
import platform
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import report
from cases import CASES, Case, Load
from kit.report import Skip
from lab import ROOT, Lab, obtain

PAGE = ROOT / "docs/performance.md"
RESULTS = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- end of results -->)", re.DOTALL)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help=f"default: all of {', '.join(CASES)}")
    add("--size", type=int, action="append", help="payload bytes, 160 or more; may be repeated")
    add("--rounds", type=int, default=5, help="default: 5; with 0, only report what --json holds")
    add("--scale", type=float, default=1, help="multiplies the number of messages")
    add("--only", action="append", metavar="WHO", help="leave out other contenders, to profile")
    add("--bin-dir", type=Path, help="holds nats-sink and bench-ceiling; default: build them")
    add("--server", type=Path, help="the nats-server to use")
    add("--scratch", type=Path, default=Path("/var/tmp"), help="a folder on the disk to measure")
    add("--json", type=Path, help="write the results here, beside those that the file holds")
    add("--docs", action="store_true", help="put the tables and the chart into docs/")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"no case is named {unknown.pop()}; choose from {', '.join(CASES)}")
    if options.rounds < 1 and not (options.json and options.json.exists()):
        parser.error("with no rounds, --json must name earlier results")
    return options


def build() -> Path:
    subprocess.run(["cargo", "build", "--release", "--locked", "--bins"], cwd=ROOT, check=True)
    return ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release"


def describe_machine(lab: Lab) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} cores ({model[1] if model else platform.machine()}), "
        f"{memory_gib:.0f} GiB, Linux {platform.release().split('-')[0]}, "
        f"{lab.call('df', '--output=fstype', lab.scratch).split()[-1]}; "
        f"nats-server {lab.nats().version}; nats-sinks on Python {platform.python_version()}."
    )


def measure(lab: Lab, case: Case, size: int, options: argparse.Namespace) -> dict:
    contenders = case.prepare(lab, Load(size, options.scale))
    samples = {who: [] for who in contenders if who in (options.only or contenders)}
    for _ in range(min(options.rounds, case.most_rounds or options.rounds)):
        for who, turns in samples.items():
            turns.append(contenders[who]())
            shown = ", ".join(f"{name} {report.number(value)}" for name, value in turns[-1].items())
            print(f"{case.title}, {size} bytes, {who}: {shown}", file=sys.stderr)
    return samples


def measure_all(results: dict, options: argparse.Namespace) -> bool:
    """A case that fails does not stop the others. Returns whether none did."""
    bin_dir, passed = (options.bin_dir or build()).resolve(), True
    with ExitStack() as stack:
        folder = tempfile.TemporaryDirectory(prefix="bench-", dir=options.scratch)
        scratch = Path(stack.enter_context(folder)).resolve()
        scratch.chmod(0o755)  # PostgreSQL may run as another user.
        lab = Lab(stack, scratch, bin_dir, (options.server or obtain("nats-server")).resolve())
        results["machine"] = describe_machine(lab)
        for size in options.size or [256]:
            for name in options.cases or CASES:
                of_size = results["sizes"].setdefault(str(size), {})
                of_size.pop(name, None)
                try:
                    samples = measure(lab, CASES[name], size, options)
                    if not options.only:
                        of_size[name] = report.summarise(samples)
                except Skip as reason:
                    print(f"SKIP {name}: {reason}", file=sys.stderr)
                except Exception as reason:
                    print(f"FAIL {name}: {reason!r}", file=sys.stderr)
                    passed = False
                if options.json:
                    options.json.write_text(json.dumps(results, indent=1) + "\n")
    return passed


def main() -> int:
    options = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped.
    results = {"sizes": {}}
    if options.json and options.json.exists():
        results = json.loads(options.json.read_text())
    passed = options.rounds < 1 or measure_all(results, options)
    tables = report.markdown(results)
    print(tables)
    if options.docs and passed:
        PAGE.write_text(RESULTS.sub(lambda _: tables, PAGE.read_text()))
        PAGE.with_suffix(".svg").write_text(report.chart(results))
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
