"""Run nats-sinks and the candidate in turn over the same stream.

Both get the same config text and the same durable name, recreated in between,
so sequences, pending counts and reply subjects can be compared unmasked.
"""

import json
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any

from kit.generated import generated_messages
from kit.jetstream import JetStream
from kit.messages import FIXED, Message
from kit.processes import Env, background, run_once
from kit.report import Mismatch, require
from kit.servers import HOST, nats_server
from kit.stored import read_output

STREAM = "EVENTS"
CONSUMER = "conformance"
DEAD_STREAM = "DEAD"
SETTLE_SECONDS = 90
# A permanent failure makes nats-sinks dead-letter its whole batch, good messages
# included. Batches of one keep that defect out of the comparison.
ONE_AT_A_TIME = {"delivery": {"batch_size": 1}}


@dataclass(frozen=True)
class Side:
    name: str
    bin_dir: Path

    def call(self, program: str, *arguments: Any, directory: Path) -> CompletedProcess:
        return run_once([self.bin_dir / program, *arguments], directory)


@dataclass(frozen=True)
class Outcome:
    directory: Path
    stored: Any
    dead_letters: list[Message]
    consumer: dict
    exit_status: int | None


class Trial:
    """Both outcomes. Reading the outcome of a run that failed raises its error."""

    def __init__(self, messages: Sequence[Message]) -> None:
        self.messages = messages
        self.results: dict[str, Outcome | Mismatch] = {}

    def outcome(self, name: str) -> Outcome:
        result = self.results[name]
        if isinstance(result, Mismatch):
            raise Mismatch(f"{name}: {result}")
        return result

    @property
    def reference(self) -> Outcome:
        return self.outcome("reference")

    @property
    def candidate(self) -> Outcome:
        return self.outcome("candidate")


def file_sink(directory: str = "out", **settings: Any) -> dict:
    return {"type": "file", "directory": directory, "fsync": False, **settings}


class Lab:
    def __init__(self, options: Namespace, scratch: Path, port: int, client: JetStream) -> None:
        self.reference = Side("reference", options.reference_dir)
        self.candidate = Side("candidate", options.bin_dir)
        self.scratch = scratch
        self.port = port
        self.client = client
        self.messages = list(FIXED)
        if options.seed is not None:
            self.messages += generated_messages(options.seed)

    def new_directory(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def write_config(self, path: Path, sections: dict) -> Path:
        """Write the base config, with each given section merged over it."""
        url = f"nats://{HOST}:{self.port}"
        config = {
            "nats": {"url": url, "stream": STREAM, "consumer": CONSUMER, "subject": "ev.>"},
            "delivery": {"batch_size": 32, "batch_timeout_ms": 100},
            "dead_letter": {"enabled": True, "subject": "dead.letters"},
        }
        for name, section in sections.items():
            config[name] = {**config.get(name, {}), **section}
        path.write_text(json.dumps(config, ensure_ascii=False), encoding="utf-8")
        return path

    def trial(self, sections: dict, messages: Sequence[Message] | None = None, **how: Any) -> Trial:
        """Publish the messages, then let each side consume them; `how` goes to consume()."""
        trial = Trial(self.messages if messages is None else messages)
        self.client.replace_stream(STREAM, "ev.>")
        for message in trial.messages:
            self.client.publish(message)
        for side in (self.reference, self.candidate):
            try:
                trial.results[side.name] = self.consume(side, sections, **how)
            except Mismatch as failure:
                trial.results[side.name] = failure
        return trial

    def consume(
        self,
        side: Side,
        sections: dict,
        env: Env = None,
        prepare: Callable[[Path], object] = lambda directory: None,
        collect: Callable[[Path], Any] = read_output,
        unacked: int = 0,
    ) -> Outcome:
        """Run one side until all but `unacked` of the published messages are acknowledged."""
        self.client.api(f"CONSUMER.DELETE.{STREAM}.{CONSUMER}")
        self.client.replace_stream(DEAD_STREAM, "dead.>")
        directory = self.new_directory()
        prepare(directory)
        config = self.write_config(directory / "config.json", sections)
        with background([side.bin_dir / "nats-sink", "run", config], directory, env) as program:
            goal = f"all but {unacked} acknowledgements" if unacked else "all acknowledgements"
            program.wait_for(lambda: self.settled(unacked), goal, SETTLE_SECONDS)
            if unacked:
                time.sleep(0.5)
                require(self.settled(unacked), "acknowledged a message that it did not store")
            exit_status = program.interrupt()
        dead_letters = list(self.client.read_stream(DEAD_STREAM))
        return Outcome(directory, collect(directory), dead_letters, self.consumer(), exit_status)

    def consumer(self) -> dict:
        return self.client.api(f"CONSUMER.INFO.{STREAM}.{CONSUMER}")

    def settled(self, unacked: int) -> bool:
        state = self.consumer()
        if "error" in state or not state["delivered"]["consumer_seq"]:
            return False
        return state["num_pending"] == 0 and state["num_ack_pending"] == unacked


@contextmanager
def open_lab(options: Namespace, scratch: Path) -> Iterator[Lab]:
    with nats_server(options.server, scratch) as port, closing(JetStream(port)) as client:
        yield Lab(options, scratch, port, client)
