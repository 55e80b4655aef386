"""Switching between nats-sinks and the candidate, on one config, durable and destination."""

import base64
import json
import signal
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import nats_sinks

from kit.keys import encryption
from kit.lab import CONSUMER, DEAD_STREAM, SETTLE_SECONDS, STREAM, Lab, Side, file_sink, open_lab
from kit.messages import message
from kit.processes import Background, background
from kit.report import Report, Skip, require
from kit.servers import mariadb, minio
from kit.stored import parse, read_output
from kit.suites.mysql import ENV, Database
from kit.suites.s3 import Bucket

BURST = 12
# Small batches keep a worker busy, and a short ACK wait soon returns what a killed one held.
PACE = {
    "delivery": {"batch_size": 4},
    "consumer_management": {"ack_wait_seconds": 1},
}


@dataclass(frozen=True)
class Destination:
    sink: dict
    # The payload of every record, given the workers' directory.
    payloads: Callable[[Path], list]


def finished_files(directory: Path) -> list[dict]:
    """A killed worker may leave a .tmp file, which is no record."""
    files = read_output(directory)
    return [parse(name, data) for name, data in files.items() if not name.endswith(".tmp")]


@contextmanager
def files(_options, _scratch: Path) -> Iterator[Destination]:
    yield Destination(file_sink(), lambda at: [item["payload"] for item in finished_files(at)])


@contextmanager
def spool(_options, _scratch: Path) -> Iterator[Destination]:
    settings = encryption("spool")
    key = nats_sinks.EncryptionConfig(**settings)

    def payload(wrapper: dict) -> object:
        record = json.loads(nats_sinks.decrypt_payload(wrapper["encrypted_record"], config=key))
        return json.loads(base64.b64decode(record["envelope"]["data_b64"]))

    sink = {"type": "spool", "directory": "out", "fsync": False, "encryption": settings}
    yield Destination(sink, lambda at: [payload(item) for item in finished_files(at)])


@contextmanager
def table(options, scratch: Path) -> Iterator[Destination]:
    with mariadb(options.mariadbd, scratch) as port, closing(Database(port)) as database:
        database.reset()
        yield Destination(
            database.sink({"table": "switched", "auto_create": True}),
            lambda _: [
                json.loads(row["PAYLOAD_JSON"])
                for row in database.query("SELECT PAYLOAD_JSON FROM switched")
            ],
        )


@contextmanager
def objects(options, scratch: Path) -> Iterator[Destination]:
    with minio(options.minio, scratch) as port, closing(Bucket(port, scratch)) as bucket:
        yield Destination(
            bucket.sink({}),
            lambda at: [parse(key, got["body"])["payload"] for key, got in bucket.dump(at).items()],
        )


DESTINATIONS = {"file": files, "spool": spool, "mysql": table, "s3": objects}


class Relay:
    """One stream, which the two sides take turns to drain."""

    def __init__(self, lab: Lab, destination: Destination) -> None:
        self.lab = lab
        self.destination = destination
        self.directory = lab.new_directory()
        self.config = lab.write_config(
            self.directory / "config.json", {"sink": destination.sink, **PACE}
        )
        self.published = 0
        lab.client.replace_stream(STREAM, "ev.>")
        lab.client.replace_stream(DEAD_STREAM, "dead.>")

    def publish(self) -> None:
        for _ in range(BURST):
            self.published += 1
            headers = {"Nats-Msg-Id": f"id-{self.published}"} if self.published % 2 else {}
            self.lab.client.publish(message("n", json.dumps({"n": self.published}), headers))

    def worker(self, side: Side) -> AbstractContextManager[Background]:
        return background([side.bin_dir / "nats-sink", "run", self.config], self.directory, ENV)

    def drained(self) -> bool:
        return self.lab.settled(unacked=0)

    def stop_midway(self, side: Side, how: signal.Signals) -> None:
        """Let a side catch up, and stop it under a new burst. More arrives while none runs."""
        self.publish()
        with self.worker(side) as worker:
            worker.wait_for(self.drained, f"the {side.name} to catch up", SETTLE_SECONDS)
            self.publish()
            worker.process.send_signal(how)
            worker.process.wait(SETTLE_SECONDS)
        self.publish()

    def drain(self, side: Side) -> None:
        with self.worker(side) as worker:
            worker.wait_for(self.drained, f"the {side.name} to drain the stream", SETTLE_SECONDS)

    def delete_durable(self) -> None:
        reply = self.lab.client.api(f"CONSUMER.DELETE.{STREAM}.{CONSUMER}")
        require("error" not in reply, f"cannot delete the durable: {reply}")

    def rewind_durable(self) -> None:
        """Keep its settings, and forget every ACK."""
        request = {"stream_name": STREAM, "config": self.lab.consumer()["config"]}
        self.delete_durable()
        reply = self.lab.client.api(f"CONSUMER.DURABLE.CREATE.{STREAM}.{CONSUMER}", request)
        require("error" not in reply, f"cannot create the durable: {reply}")

    def assert_each_stored_once(self) -> None:
        want = Counter(range(1, self.published + 1))
        got = Counter(payload["n"] for payload in self.destination.payloads(self.directory))
        require(got == want, f"lost {sorted(want - got)}, doubled {sorted(got - want)}")
        letters = list(self.lab.client.read_stream(DEAD_STREAM))
        require(not letters, f"{len(letters)} messages were dead-lettered")


def check_switching(lab: Lab, destination: Destination, report: Report, name: str) -> None:
    relay = Relay(lab, destination)
    with report.check(f"{name}/there-and-back"):
        relay.stop_midway(lab.reference, signal.SIGTERM)
        relay.stop_midway(lab.candidate, signal.SIGKILL)
        relay.drain(lab.reference)
        relay.assert_each_stored_once()
    # A stop falls between a commit and its ACK only by chance. These two lose every ACK.
    with report.check(f"{name}/candidate-knows-the-records-of-reference"):
        relay.delete_durable()
        relay.drain(lab.candidate)
        relay.assert_each_stored_once()
    with report.check(f"{name}/reference-knows-the-records-and-durable-of-candidate"):
        relay.rewind_durable()
        relay.drain(lab.reference)
        relay.assert_each_stored_once()


def run(options, scratch: Path, report: Report) -> None:
    with open_lab(options, scratch) as lab:
        for name, opened in DESTINATIONS.items():
            try:
                with opened(options, scratch) as destination:
                    check_switching(lab, destination, report, name)
            except Skip as reason:
                print(f"SKIP switching/{name}: {reason}", flush=True)
