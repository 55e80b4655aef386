#!/usr/bin/env python3
"""Black-box fault tests for a `nats-sink` executable.

    check.py --bin PATH_TO_nats-sink --server PATH_TO_nats-server [--case NAME ...] [--list]

Each case gets its own nats-server on a free loopback port and its own temporary directory.
It runs `nats-sink run CONFIG` with the file sink, injects a fault, and then accounts for every
message it published, using only the output files, the DLQ stream and the consumer's state.

Figures (after `dlq`, zeros are left out):
    sent        messages published
    stored      messages that have a record on disk
    dlq         messages that have a record in the DLQ stream
    lost        in neither place, and the server will not deliver them again
    stuck       in neither place, and still waiting for an ACK
    duplicated  stored twice, dead-lettered twice, or both stored and dead-lettered
    wrong_dlq   healthy messages that were dead-lettered
    altered     stored with a payload that no longer means what was sent
    torn        output files that are not a whole record
    died        exits nobody asked for (the harness restarts the worker, as systemd would)

Run it with the Python in `scripts/obtain venv`. `disk_full` mounts a tmpfs, and is skipped
where it may not.
"""

import argparse
import asyncio
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from cases import CASES
from harness.command_line import cancel_on_signals, executable, port_range
from harness.processes import Ports
from harness.records import NESTING
from harness.rig import Rig
from harness.verdicts import Abort, Skip

CASE_LIMIT = 180  # seconds


async def run_case(name: str, options: argparse.Namespace, ports: Ports) -> str:
    """Run one case, print its line, and return PASS, FAIL or SKIP."""
    started, skipped = time.monotonic(), ""
    with tempfile.TemporaryDirectory(prefix="faults-") as root:
        rig = Rig(options.bin, options.server, Path(root), ports)
        try:
            async with asyncio.timeout(CASE_LIMIT):
                await rig.open()
                await CASES[name](rig)
        except Skip as reason:
            skipped = str(reason)
        except Abort as reason:
            rig.problems.append(str(reason))
        except Exception as error:  # one broken case must not hide the others
            rig.problems.append(f"did not finish: {error!r}")
        finally:
            await rig.close()
            if options.logs:
                (options.logs / name).mkdir(parents=True, exist_ok=True)
                for path in [*rig.root.glob("*.log"), *rig.root.glob("*.json")]:
                    shutil.copy(path, options.logs / name)
    verdict = "SKIP" if skipped else "FAIL" if rig.problems else "PASS"
    figures = " ".join(f"{k}={str(v).replace(' ', '')}" for k, v in rig.figures.items())
    reasons = skipped or "; ".join(rig.problems)
    line = f"{verdict} {name:<27} {time.monotonic() - started:4.1f}s {figures}"
    print(f"{line} -- {reasons}" if reasons else line, flush=True)
    return verdict


async def run_cases(options: argparse.Namespace) -> Counter[str]:
    cancel_on_signals()
    ports, slots = Ports(options.ports), asyncio.Semaphore(options.jobs)

    async def in_turn(name: str) -> str:
        async with slots:
            return await run_case(name, options, ports)

    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(in_turn(name)) for name in options.case or CASES]
    return Counter(task.result() for task in tasks)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--bin", type=executable, help="the nats-sink executable under test")
    add("--server", type=executable, help="a nats-server executable")
    add("--case", nargs="+", action="extend", choices=CASES, metavar="NAME", help="default: all")
    add("--list", action="store_true", help="list the cases and exit")
    add("--jobs", type=int, default=1, help="cases to run at once (default: 1)")
    add("--ports", type=port_range, metavar="LOW-HIGH", help="default: any free port")
    add("--logs", type=Path, metavar="DIR", help="keep each case's logs and configs here")
    options = parser.parse_args()
    if options.list:
        for name, function in CASES.items():
            print(f"{name:<27} {function.__doc__}")
        return 0
    if not options.bin or not options.server:
        parser.error("--bin and --server are required")
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    sys.setrecursionlimit(3 * NESTING)
    try:
        verdicts = asyncio.run(run_cases(options))
    except asyncio.CancelledError:
        print("interrupted", file=sys.stderr)
        return 130
    print(f"{verdicts['PASS']} passed, {verdicts['FAIL']} failed")
    return 1 if verdicts["FAIL"] else 0


if __name__ == "__main__":
    sys.exit(main())
