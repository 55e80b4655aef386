#!/usr/bin/env python3
"""Publishes to a three-node cluster while faults strike, then accounts for every confirmed publish.

Each sink has a durable of its own, which its workers share. A round has each fault once, in an
order and with timings that the seed chooses. Rounds go on until --rounds are done and --messages
are confirmed. Everything listens on loopback only.

Figures, for each sink:
    stored         confirmed publishes that it holds, with the right payload
    lost           those that it lacks although the consumer has settled them
    stuck          those that it lacks, if the consumer did not settle in time
    duplicates     rows beyond the first of a stream sequence
    exits          exits nobody asked for (the worker is restarted, as systemd would)
    longest_stall  the longest time that the ACK floor stood still with messages waiting
"""

import argparse
import asyncio
import contextlib
import itertools
import random
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from cluster import stores
from cluster.crew import Crew
from cluster.faults import FAULTS, Scene
from cluster.publisher import Publisher
from cluster.servers import Cluster
from harness.broker import DLQ_STREAM
from harness.command_line import cancel_on_signals, executable, port_range
from harness.processes import Children, Ports
from harness.verdicts import Abort

SINKS = ("file", "archive", "postgres", "mysql")


def make_store(
    name: str, options: argparse.Namespace, children: Children, port: Callable[[], int]
) -> stores.Store:
    if name in ("file", "archive"):
        return (stores.files if name == "file" else stores.archive)(children.root / name)
    if name == "postgres":
        return stores.Postgres(options.postgres, children, port)
    return stores.MariaDb(options.mariadbd, children, port)


def acknowledge_on_delivery(cluster: Cluster) -> None:
    async def acknowledge(data: bytes) -> None:
        for subject in re.findall(rb"MSG \S+ \S+ (\$JS\.ACK\.\S+) ", data):
            await cluster.client.publish(subject.decode())

    for node in cluster.nodes:
        node.proxy.on_data = acknowledge


async def start_servers(options: argparse.Namespace, stack: contextlib.AsyncExitStack) -> Scene:
    root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="chaos-")))
    children, ports = Children(root), Ports(options.ports)

    def port() -> int:
        return stack.enter_context(ports.lease())

    def keep_logs() -> None:
        options.logs.mkdir(parents=True, exist_ok=True)
        for log in root.glob("*.log"):
            shutil.copy(log, options.logs)

    if options.logs:
        stack.callback(keep_logs)
    stack.callback(children.kill)
    cluster = Cluster(options.server, children, port)
    crews = [
        Crew(name, make_store(name, options, children, port), cluster, children)
        for name in options.sinks
    ]
    async with asyncio.TaskGroup() as group:
        group.create_task(cluster.open(stack))
        for crew in crews:
            stack.push_async_callback(crew.store.close)
            group.create_task(crew.store.open())
    return Scene(cluster, crews, random.Random(options.seed))


async def set_up(options: argparse.Namespace, stack: contextlib.AsyncExitStack) -> Scene:
    scene = await start_servers(options, stack)
    if options.ack_early:
        acknowledge_on_delivery(scene.cluster)
    await asyncio.gather(*(crew.start(options.bin, options.workers) for crew in scene.crews))
    return scene


async def strike(scene: Scene, publisher: Publisher, options: argparse.Namespace) -> None:
    started = time.monotonic()
    for done in itertools.count():
        if done >= options.rounds and len(publisher.confirmed) >= options.messages:
            return
        for name in scene.dice.sample(options.faults, len(options.faults)):
            await asyncio.sleep(scene.dice.uniform(0.3, 1.2))
            elapsed, count = time.monotonic() - started, len(publisher.confirmed)
            print(f"{elapsed:6.1f}s {count:>8} confirmed  {name}", flush=True)
            await FAULTS[name](scene)
            await scene.cluster.wait_until_whole()


async def account(crew: Crew, confirmed: dict[int, int], has_settled: bool) -> bool:
    rows = await crew.store.rows()
    payloads = dict(rows)
    stored = sum(payloads.get(place) == {"number": n} for place, n in confirmed.items())
    missing, duplicates = len(confirmed) - stored, len(rows) - len(payloads)
    # An exit is allowed if it is non-zero and names its cause: not a signal, and not a panic.
    passed = has_settled and not missing and not duplicates
    passed = passed and all(status == 1 for status, _ in crew.exits)
    print(
        f"{'PASS' if passed else 'FAIL'} {crew.name:<9} confirmed={len(confirmed)} stored={stored}",
        f"{'lost' if has_settled else 'stuck'}={missing} duplicates={duplicates}",
        f"exits={len(crew.exits)} longest_stall={crew.longest_stall:.1f}s",
        flush=True,
    )
    for status, line in crew.exits:
        print(f"     exit {status}: {line}")
    return passed


async def run(options: argparse.Namespace) -> bool:
    cancel_on_signals()
    async with contextlib.AsyncExitStack() as stack, asyncio.timeout(options.time_limit):
        scene = await set_up(options, stack)
        publisher = Publisher(scene.cluster, options.rate)
        confirmed = publisher.confirmed
        async with asyncio.TaskGroup() as group:
            for crew in scene.crews:
                group.create_task(crew.supervise(confirmed))
            striking = group.create_task(strike(scene, publisher, options))
            try:
                await publisher.run(lambda: not striking.done())
                last = max(confirmed)
                settled = await asyncio.gather(*(crew.settles(last) for crew in scene.crews))
            finally:
                for crew in scene.crews:
                    crew.is_supervised = False
        # Reading a large store blocks the proxies, so no worker may be left behind them.
        await asyncio.gather(*(crew.stop() for crew in scene.crews))
        dead = (await scene.cluster.insist(f"STREAM.INFO.{DLQ_STREAM}"))["state"]["messages"]
        verdicts = [
            await account(crew, confirmed, has_settled)
            for crew, has_settled in zip(scene.crews, settled, strict=True)
        ]
        print(f"{'FAIL' if dead else 'PASS'} dead_letters={dead}")
        return all(verdicts) and not dead


def main() -> int:
    faults = "".join(f"    {name:<15}{fault.__doc__}\n" for name, fault in FAULTS.items())
    parser = argparse.ArgumentParser(
        prog="scripts/chaos",
        description=f"{__doc__}\nFaults:\n{faults}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--bin", type=executable, required=True, help="default: the debug build")
    add("--server", type=executable, required=True, help="default: scripts/obtain nats-server")
    add("--postgres", type=executable, help="default: scripts/obtain postgres")
    add("--mariadbd", type=executable, help="default: scripts/obtain mariadb")
    add("--seed", type=int, default=1, help="default: 1")
    add("--rounds", type=int, default=1, help="the fewest rounds (default: 1)")
    add("--messages", type=int, default=1, help="the fewest confirmed publishes")
    add("--rate", type=int, default=100, help="publishes a second, at most (default: 100)")
    add("--workers", type=int, default=2, help="for each sink (default: 2)")
    add("--sinks", nargs="+", choices=SINKS, default=SINKS, help="default: all")
    add("--faults", nargs="+", choices=FAULTS, default=[*FAULTS], metavar="F", help="default: all")
    add("--ack-early", action="store_true", help="the proxies ACK on delivery: the run must fail")
    add("--time-limit", type=int, default=3600, metavar="SECONDS", help="default: 3600")
    add("--ports", type=port_range, default="20000-29999", metavar="LOW-HIGH")
    add("--logs", type=Path, metavar="DIR", help="keep the logs here")
    options = parser.parse_args()
    for sink, server in (("postgres", options.postgres), ("mysql", options.mariadbd)):
        if sink in options.sinks and not server:
            print(f"SKIP {sink}: this system has no server for it")
            options.sinks = [other for other in options.sinks if other != sink]
    if not options.sinks:
        parser.error("no sink is left")
    passed = False
    try:
        passed = asyncio.run(run(options))
    except* Abort as group:
        print(f"FAIL {group.exceptions[0]}")
    except* TimeoutError:
        print("FAIL the run passed --time-limit")
    except* asyncio.CancelledError:
        print("interrupted", file=sys.stderr)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
