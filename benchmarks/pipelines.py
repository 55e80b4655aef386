"""Many pipelines in one process: a drain, the cost of idling, reloads, and broken neighbours.

Prints a line for each figure, and exits with 1 if one misses its target.
"""

import argparse
import json
import signal
import socket
import sqlite3
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from isolation import obtain
from kit import servers
from kit.processes import Background, background
from kit.servers import HOST, free_port
from streams import Nats, Stream, epoch_seconds
from usage import cpu_seconds, peak_rss_mib, status_field

CONSUMER = "bench"
MESSAGE_BYTES = 256
TIMEOUT_SECONDS = 120
# Long enough for spare threads to end and for free memory to go back.
SETTLE_SECONDS = 16
IDLE_SECONDS = 15


class Site:
    """A folder of configs. The pipeline `a` drains the stream `a` into the file `a.db`."""

    def __init__(self, binary: Path, scratch: Path, port: int) -> None:
        self.binary, self.port, self.url = binary, port, f"nats://{HOST}:{port}"
        self.home = Path(tempfile.mkdtemp(dir=scratch))
        (self.home / "pipelines").mkdir()
        self.nats = Nats(port)

    def fill(self, name: str, count: int) -> None:
        self.nats.fill(Stream(name, count, MESSAGE_BYTES))

    def write(self, name: str, **sections: dict) -> None:
        source = {"url": self.url, "stream": name, "consumer": CONSUMER, "subject": f"{name}.*"}
        sink = {"type": "sqlite", "path": f"{name}.db", "table": "events", "auto_create": True}
        # No run outlasts this, so a message that is left to its ACK wait shows as a timeout.
        patient = {"ack_wait_seconds": 600}
        config = {"nats": source, "consumer_management": patient, "sink": sink} | sections
        (self.home / "draft").write_text(json.dumps(config))
        (self.home / "draft").rename(self.home / f"pipelines/{name}.json")

    @contextmanager
    def worker(self) -> Iterator[Background]:
        command = [self.binary, "run", "pipelines", "--listen", f"{HOST}:{free_port()}"]
        with background(command, self.home) as worker:
            yield worker

    def settled(self, worker: Background, name: str, count: int) -> dict:
        def is_settled() -> bool:
            return any(
                each["ack_floor"]["stream_seq"] >= count for each in self.nats.consumers(name)
            )

        worker.wait_for(is_settled, f"the ACKs of {name}", TIMEOUT_SECONDS)
        return self.nats.api(f"CONSUMER.INFO.{name}.{CONSUMER}")

    def rows(self, name: str) -> int:
        with closing(sqlite3.connect(self.home / f"{name}.db")) as database:
            return database.execute("SELECT count(*) FROM events").fetchone()[0]


def judge(figure: str, target: str, is_met: bool) -> bool:
    print(f"{'ok' if is_met else 'MISSED':7}{figure} (target: {target})", flush=True)
    return is_met


def many(site: Site, options: argparse.Namespace) -> Iterator[bool]:
    names, count = [f"s{number}" for number in range(options.pipelines)], options.messages
    for name in names:
        site.fill(name, count)
        site.write(name)
    started = time.monotonic()
    with site.worker() as worker:
        infos = [site.settled(worker, name, count) for name in names]
        seconds, pid = time.monotonic() - started, worker.process.pid
        deliveries = {info["delivered"]["consumer_seq"] for info in infos}
        yield judge(
            f"{len(names)} streams of {count} drained in {seconds:.1f} s, "
            f"with a peak of {peak_rss_mib(pid):.0f} MiB",
            "each message delivered and stored once",
            deliveries == {site.rows(name) for name in names} == {count},
        )
        time.sleep(SETTLE_SECONDS)
        before = cpu_seconds(pid)
        time.sleep(IDLE_SECONDS)
        percent = 100 * (cpu_seconds(pid) - before) / IDLE_SECONDS
        mib, threads = status_field(pid, "VmRSS") / 1024, status_field(pid, "Threads")
        yield judge(f"idle in {mib:.0f} MiB and {threads} threads", "under 100 MiB", mib < 100)
        yield judge(f"idle on {percent:.2f}% of a core", "under 2%", percent < 2)


def publish_until(stop: threading.Event, port: int, name: str) -> None:
    """About 5,000 messages a second."""
    nats, stream, sequence = Nats(port), Stream(name, 0, MESSAGE_BYTES), 0
    while not stop.wait(0.02):
        burst, sequence = range(sequence + 1, sequence + 101), sequence + 100
        replies = {sequence: nats.inbox}
        frames = (stream.frame(at, replies.get(at, "")) for at in burst)
        nats.send("".join(frames))
        nats.receive()


def reloads(site: Site, options: argparse.Namespace) -> Iterator[bool]:
    name, stop = "reloaded", threading.Event()
    site.fill(name, 0)
    site.write(name)
    publisher = threading.Thread(target=publish_until, args=(stop, site.port, name), daemon=True)
    with site.worker() as worker:

        def await_start(number: int) -> None:
            def has_started() -> bool:
                return worker.log.read_text().count("draining stream") > number

            worker.wait_for(has_started, f"start {number}", TIMEOUT_SECONDS)

        await_start(0)
        publisher.start()
        started = time.monotonic()
        for number in range(1, options.reloads + 1):
            site.write(name, delivery={"batch_size": 100 + number})
            worker.process.send_signal(signal.SIGHUP)
            await_start(number)
        seconds = time.monotonic() - started
        stop.set()
        publisher.join()
        count = site.nats.api(f"STREAM.INFO.{name}")["state"]["last_seq"]
        deliveries = site.settled(worker, name, count)["delivered"]["consumer_seq"]
        rows = site.rows(name)
        yield judge(
            f"{options.reloads} reloads in {seconds:.1f} s: "
            f"{count} messages, {deliveries} deliveries, {rows} rows",
            "all three equal",
            0 < count == deliveries == rows,
        )


def neighbours(site: Site, options: argparse.Namespace) -> Iterator[bool]:
    """One neighbour has no stream, one a sink that refuses, and one a sink that never answers."""
    count, rates = 20 * options.messages, {False: [], True: []}
    site.fill("well", count)
    site.write("well")
    for name in ("refused", "hung"):
        site.fill(name, options.messages)
    with socket.create_server((HOST, 0)) as silent:
        ports = {"refused": free_port(), "hung": silent.getsockname()[1], "absent": free_port()}
        for has_broken in (False, True) * options.rounds:
            for name, port in ports.items():
                site.nats.api(f"CONSUMER.DELETE.{name}.{CONSUMER}")
                sink = {"type": "http", "url": f"http://{HOST}:{port}/", "allow_http": True}
                site.write(name, sink=sink)
                if not has_broken:
                    (site.home / f"pipelines/{name}.json").unlink()
            site.nats.api(f"CONSUMER.DELETE.well.{CONSUMER}")
            for file in site.home.glob("well.db*"):
                file.unlink()
            with site.worker() as worker:
                info = site.settled(worker, "well", count)
            ended = epoch_seconds(info["ack_floor"]["last_active"])
            rates[has_broken].append(count / (ended - epoch_seconds(info["created"])))
    alone, beside = statistics.median(rates[False]), statistics.median(rates[True])
    yield judge(
        f"{alone:.0f} messages/s alone, {beside:.0f} beside three broken pipelines",
        "at least 90%",
        beside >= 0.9 * alone,
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a release build of nats-sink")
    parser.add_argument("--pipelines", type=int, default=50)
    parser.add_argument("--messages", type=int, default=4000, help="in each stream")
    parser.add_argument("--reloads", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=3, help="of the comparison of rates")
    options, verdicts = parser.parse_args(), []
    for measure in (many, reloads, neighbours):
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            port = stack.enter_context(servers.nats_server(obtain("nats-server"), scratch))
            verdicts.extend(measure(Site(options.binary.resolve(), scratch, port), options))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
