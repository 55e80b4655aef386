#!/usr/bin/env python3
"""Measure memory against the byte budget, and whether a message costs more in a longer run.

    limits.py BINARY [--server NATS_SERVER] [--many 1000000] [memory] [waiting] [growth]

memory   1 MiB messages at batch_size 10000, and 8 MiB messages: eight budgets' worth of each
waiting  --many messages behind a sink that cannot store, for 30 s
growth   the worker's CPU time for each message, in the first and the last tenth of --many

Each result is one JSON line. It fails if memory passes the bound in docs/guarantees.md, or if the
last tenth costs half as much again as the first. Files are not synced, which spares only the
disk. It starts servers of its own, and writes some 6 GB under TMPDIR.

It needs Linux, and the Python of `scripts/obtain venv`.
"""

import argparse
import json
import socket
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pymysql

from drain import Nats, await_consumer, cpu_seconds, fill, frame, peak_rss_mib, running

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests/conformance"))
from kit.servers import DATABASE_PASSWORD, DATABASE_USER, HOST, mariadb, nats_server
from lab import obtain

Json = dict[str, Any]

MIB = 1 << 20
BUDGET_MIB = 64
# The program itself, and a quarter of the budget for the copies that a database's driver makes.
BOUND_MIB = 32 + BUDGET_MIB * 5 // 4
MOST_GROWTH = 1.5
OUTAGE_SECONDS = 30
TIMEOUT_SECONDS = 1800
TABLE = {"table": "events", "auto_create": True}


@contextmanager
def database(folder: str) -> Iterator[Json]:
    with mariadb(obtain("mariadb"), Path(folder), "--innodb-log-file-size=256M") as port:
        account = {"host": HOST, "port": port, "user": DATABASE_USER, "password": DATABASE_PASSWORD}
        account["ssl_disabled"] = True
        with pymysql.connect(**account) as client:
            client.query("CREATE DATABASE limits")
        yield {**account, "database": "limits", **TABLE}


@contextmanager
def config_for(url: str, kind: str) -> Iterator[Json]:
    Nats(url).api("CONSUMER.DELETE.EVENTS.limits")
    # The port is bound, so nothing else gets it, and refuses every connection.
    with tempfile.TemporaryDirectory() as folder, socket.socket() as deaf, ExitStack() as stack:
        deaf.bind((HOST, 0))
        dead = f"http://{HOST}:{deaf.getsockname()[1]}/"
        sinks = {
            "file": {"directory": folder, "fsync": False},
            "archive": {"url": f"file://{folder}", "format": "jsonl"},
            "sqlite": {"path": f"{folder}/events.db", **TABLE},
            "http": {"url": dead, "allow_http_for_local_testing": True},
        }
        if kind == "mysql":
            sinks[kind] = stack.enter_context(database(folder))
        yield {
            "nats": {"url": url, "stream": "EVENTS", "consumer": "limits", "subject": "events.>"},
            "delivery": {"max_in_flight_bytes": BUDGET_MIB * MIB},
            "sink": {"type": kind, **sinks[kind]},
        }


def with_large_batches(config: Json) -> Json:
    """Leaves only the byte budget to hold the worker back."""
    delivery = {**config["delivery"], "batch_size": 10_000}
    return {**config, "delivery": delivery, "consumer_management": {"max_ack_pending": 1_000_000}}


def footprint(pid: int) -> Json:
    peak = peak_rss_mib(pid)
    return {"budget_mib": BUDGET_MIB, "peak_rss_mib": peak, "holds": peak <= BOUND_MIB}


def fill_with_large(url: str, count: int, size: int) -> None:
    nats = Nats(url)
    fill(nats, "EVENTS", "events.>", 0, 256)
    body = json.dumps({"text": "x" * (size - 128)})
    for sequence in range(1, count + 1):
        nats.send(frame("events.large", sequence, body, nats.inbox))
        if json.loads(nats.receive()[1]).get("seq") != sequence:
            raise SystemExit(f"the stream refused message {sequence}")


def memory(binary: str, url: str) -> Iterator[Json]:
    for size_mib in (1, 8):
        count = 8 * BUDGET_MIB // size_mib
        fill_with_large(url, count, size_mib * MIB)
        for kind in ("file", "archive", "sqlite", "mysql"):
            with (
                config_for(url, kind) as config,
                running(binary, with_large_batches(config)) as worker,
            ):
                await_consumer(Nats(url), config, worker, TIMEOUT_SECONDS, acked=count)
                yield {"sink": kind, "message_mib": size_mib, **footprint(worker.pid)}


def waiting(binary: str, url: str, count: int) -> Iterator[Json]:
    with config_for(url, "http") as config, running(binary, with_large_batches(config)) as worker:
        time.sleep(OUTAGE_SECONDS)
        info = await_consumer(Nats(url), config, worker, TIMEOUT_SECONDS)
        if not info["num_ack_pending"] or info["num_ack_pending"] + info["num_pending"] != count:
            raise SystemExit(f"not every message is waiting: {info}")
        yield {"waiting": count, "delivered": info["num_ack_pending"], **footprint(worker.pid)}


def growth(binary: str, url: str, count: int) -> Iterator[Json]:
    for kind in ("file", "archive", "sqlite"):
        with config_for(url, kind) as config, running(binary, config) as worker:
            nats, marks = Nats(url), []
            for acked in (0, count // 10, count - count // 10, count):
                info = await_consumer(nats, config, worker, TIMEOUT_SECONDS, acked)
                marks.append((info["ack_floor"]["stream_seq"], cpu_seconds(worker.pid)))
            first, last = (
                round((end[1] - start[1]) * 1e6 / (end[0] - start[0]), 1)
                for start, end in (marks[:2], marks[2:])
            )
            result = {"sink": kind, "first_cpu_us": first, "last_cpu_us": last}
            result |= footprint(worker.pid)
            yield result | {"holds": result["holds"] and last < MOST_GROWTH * first}


def results(options: argparse.Namespace, url: str) -> Iterator[Json]:
    parts = options.parts or ["memory", "waiting", "growth"]
    if "memory" in parts:
        yield from memory(options.binary, url)
    if parts != ["memory"]:
        fill(Nats(url), "EVENTS", "events.>", options.many, 256)
    if "waiting" in parts:
        yield from waiting(options.binary, url, options.many)
    if "growth" in parts:
        yield from growth(options.binary, url, options.many)


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("binary")
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--server")
    parser.add_argument("--many", type=int, default=1_000_000)
    options = parser.parse_intermixed_args()
    if unknown := set(options.parts) - {"memory", "waiting", "growth"}:
        parser.error(f"no part is named {unknown.pop()}")
    failures = 0
    with tempfile.TemporaryDirectory() as store:
        settings = Path(store, "server.conf")
        settings.write_text("max_payload: 8MB\n")
        server = options.server or obtain("nats-server")
        with nats_server(server, Path(store), "-c", settings) as port:
            for result in results(options, f"nats://{HOST}:{port}"):
                print(json.dumps(result), flush=True)
                failures += not result["holds"]
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
