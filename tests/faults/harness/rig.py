"""One server, its workers, the ledger of what was sent, and the verdict on it."""

import asyncio
import contextlib
import json
import shutil
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness.accounting import Tally, take_stock
from harness.broker import CONSUMER, DLQ_SUBJECT, STREAM, SUBJECTS, Broker
from harness.messages import Message, many
from harness.processes import Children, Ports, Process, until
from harness.proxy import Proxy
from harness.records import Output
from harness.verdicts import Abort, Skip

ACK_WAIT = 2  # seconds; short, so that redelivery happens within a case
SETTLE_LIMIT = 10  # seconds a worker gets to catch up once a fault is over
MAX_RESTARTS = 2

JSON_ONLY = {"payload_mode": "json_only"}
BY_MESSAGE_ID = {"filename_strategy": "message_id"}


class Rig:
    def __init__(self, sink_bin: str, server_bin: str, root: Path, ports: Ports) -> None:
        self.sink_bin, self.root, self.ports = sink_bin, root, ports
        self.cleanup = contextlib.AsyncExitStack()
        self.children = Children(root)
        self.broker = Broker(server_bin, self.lease_port(), self.children)
        self.out = root / "out"
        self.output = Output(self.out)
        self.config: dict[str, dict[str, Any]] = {
            "nats": {
                "url": self.broker.url,
                "stream": STREAM,
                "consumer": CONSUMER,
                "subject": SUBJECTS,
            },
            "consumer_management": {"ack_wait_seconds": ACK_WAIT},
            "delivery": {
                "batch_size": 100,
                "batch_timeout_ms": 500,
                "retry_backoff_ms": 100,
                "retry_backoff_max_ms": 500,
            },
            "dead_letter": {"enabled": True, "subject": DLQ_SUBJECT},
            "sink": {"type": "file", "directory": str(self.out)},
        }
        self.sent: list[Message] = []
        self.workers: list[Process] = []
        self.deaths: list[Process] = []
        self.figures: dict[str, object] = {}
        self.problems: list[str] = []
        self._mounted = False

    async def open(self) -> None:
        self.out.mkdir()
        await self.broker.start()
        await self.broker.add_stream()
        await self.broker.add_dlq_stream()

    async def close(self) -> None:
        self.children.kill()
        if self._mounted:
            subprocess.run(["umount", self.out], check=True)
        await self.broker.disconnect()
        await self.cleanup.aclose()

    def lease_port(self) -> int:
        return self.cleanup.enter_context(self.ports.lease())

    async def add_proxy(self) -> Proxy:
        """Workers that start from now on connect through it."""
        proxy = Proxy(self.broker.port)
        await proxy.start()
        self.cleanup.callback(proxy.close)
        self.configure(nats={"url": proxy.url})
        return proxy

    def mount_tmpfs(self, size: str) -> None:
        argv = ["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", self.out]
        if not shutil.which("mount") or subprocess.run(argv, capture_output=True).returncode:
            raise Skip("may not mount a tmpfs; try under `unshare -Urm`")
        self._mounted = True

    async def add_consumer(self, **settings: Any) -> None:
        """Create the durable ahead of the worker, as an administrator would."""
        await self.broker.add_consumer(**settings)
        self.config["consumer_management"] = {"mode": "bind_only"}

    async def publish(self, messages: list[Message]) -> None:
        await self.broker.publish(messages)
        self.sent += messages

    # Workers

    def configure(self, **sections: dict[str, Any]) -> None:
        for name, values in sections.items():
            self.config.setdefault(name, {}).update(values)

    def start_worker(self) -> Process:
        path = self.root / f"config-{len(self.children.started)}.json"
        path.write_text(json.dumps(self.config, indent=2))
        self.workers.append(self.children.spawn([self.sink_bin, "run", str(path)], "worker"))
        return self.workers[-1]

    async def stop_worker(self, worker: Process, number: int = signal.SIGKILL) -> int:
        self.workers.remove(worker)
        worker.signal(number)
        if not await until(lambda: worker.status is not None, 8):
            raise Abort(f"the worker ignored {signal.Signals(number).name}")
        return worker.status

    def supervise(self) -> None:
        """Note workers that have exited by themselves, and restart them a few times."""
        for worker in [w for w in self.workers if w.status is not None]:
            self.workers.remove(worker)
            self.deaths.append(worker)
            if len(self.deaths) <= MAX_RESTARTS:
                self.start_worker()

    async def start_busy_worker(self, backlog: int) -> Process:
        """Publish a backlog and return a worker that is part of the way through it."""
        await self.publish(many(backlog))
        before, worker = len(self.output.files()), self.start_worker()
        if not await until(lambda: len(self.output.files()) > before + 10, 10, every=0.003):
            raise Abort(f"the worker stored nothing: {worker.last_line()}")
        return worker

    async def start_idle_worker(self) -> Process:
        """Return a worker that has stored and ACKed a few messages and waits for more."""
        await self.publish(many(10))
        worker = self.start_worker()
        if (await self.settle()).stored != len(self.sent):
            raise Abort(f"the worker failed before any fault: {worker.last_line()}")
        return worker

    async def let_run(self, seconds: float) -> Tally:
        """Wait for the first delivery, let `seconds` pass under supervision, and take stock."""

        async def delivered() -> bool:
            info = await self.broker.consumer()
            return bool(info and info.delivered.consumer_seq)

        await until(delivered, 10)
        return await self.settle(lambda _: False, seconds)

    # Accounting

    async def tally(self) -> Tally:
        return await take_stock(self.broker, self.output, self.sent)

    async def settle(
        self,
        done: Callable[[Tally], bool] = lambda tally: tally.owed == 0,
        seconds: float = SETTLE_LIMIT,
    ) -> Tally:
        """Supervise the workers until `done`, until none is left, or until time is up."""
        deadline = time.monotonic() + seconds
        while True:
            self.supervise()
            tally = await self.tally()
            if done(tally) or not self.workers or time.monotonic() >= deadline:
                return tally
            await asyncio.sleep(0.25)

    # Verdicts

    def require(self, condition: object, problem: str) -> None:
        if not condition:
            self.problems.append(problem)

    async def verify(self, may_hold: int = 0, may_exit_naming: str | None = None) -> Tally:
        """Let the worker catch up, then require every message to be accounted for, once.

        may_hold: how many messages may rightly stay unACKed in the stream.
        may_exit_naming: the worker may exit, if non-zero and with this text in its last
            line of output ("" accepts any line).
        """
        tally = await self.settle(lambda tally: tally.owed <= may_hold)
        if may_hold:  # what is held comes round again, and must do no harm when it does
            tally = await self.settle(lambda _: False, ACK_WAIT + 0.5)
        self.supervise()
        counts = vars(tally) | {"died": len(self.deaths)}
        shown = {k: v for k, v in counts.items() if v or k in ("sent", "stored", "dlq")}
        shown.pop("owed", None)
        self.figures = shown | self.figures
        self.require(not tally.lost, "messages lost")
        self.require(tally.owed <= may_hold, f"{tally.owed} never ACKed")
        self.require(not tally.duplicated, "messages duplicated")
        self.require(not tally.wrong_dlq, "healthy messages dead-lettered")
        self.require(not tally.altered, "payloads altered")
        self.require(not tally.torn, "torn files")
        for worker in self.deaths:
            line = worker.last_line()
            if may_exit_naming is None or may_exit_naming not in line or worker.status == 0:
                self.problems.append(f"worker exited {worker.status}: {line[:100]}")
                break
        return tally

    async def deliver(self, messages: list[Message], **allowances: Any) -> Tally:
        """The common shape of a case: publish, start a worker, verify."""
        await self.publish(messages)
        self.start_worker()
        return await self.verify(**allowances)
