"""The workers that share one durable and one destination."""

import asyncio
import json
import signal
import time

from cluster.servers import PATIENCE, Cluster, expect
from cluster.stores import Store
from harness.broker import DLQ_SUBJECT, STREAM, SUBJECTS
from harness.processes import Children, Process, until

ACK_WAIT = 3  # seconds; what a killed worker held comes again within a short run


class Crew:
    def __init__(self, name: str, store: Store, cluster: Cluster, children: Children) -> None:
        self.name, self.store, self.cluster, self.children = name, store, cluster, children
        self.info_endpoint = f"CONSUMER.INFO.{STREAM}.{name}"
        self.workers: list[Process] = []
        self.exits: list[tuple[int, str]] = []  # those that nobody asked for
        self.is_supervised = True  # the NATS client can swallow a cancellation
        self.ack_floor = 0
        self.longest_stall = 0.0

    async def start(self, program: str, count: int) -> None:
        urls = [node.proxy.url for node in self.cluster.nodes]
        config = {
            "nats": {"urls": urls, "stream": STREAM, "consumer": self.name, "subject": SUBJECTS},
            "consumer_management": {"ack_wait_seconds": ACK_WAIT},
            "delivery": {"retry_backoff_ms": 200, "retry_backoff_max_ms": 2000},
            "dead_letter": {"enabled": True, "subject": DLQ_SUBJECT},
            "sink": self.store.sink,
        }
        path = self.children.root / f"{self.name}.json"
        path.write_text(json.dumps(config, indent=2))
        self.argv = [program, "run", str(path)]
        self.workers = [self._spawn() for _ in range(count)]
        await self.cluster.insist(self.info_endpoint)

    def _spawn(self) -> Process:
        return self.children.spawn(self.argv, f"worker-{self.name}")

    def replace(self, index: int) -> None:
        self.workers[index].kill()
        self.workers[index] = self._spawn()

    async def supervise(self, confirmed: dict[int, int]) -> None:
        """Restart workers as systemd would, and time how long the ACK floor stands still."""
        moved_at = time.monotonic()
        while self.is_supervised:
            for index, worker in enumerate(self.workers):
                if worker.status is not None:
                    self.exits.append((worker.status, worker.last_line()))
                    self.replace(index)
            info = await self.cluster.ask(self.info_endpoint)
            floor = info["ack_floor"]["stream_seq"] if info else 0
            self.longest_stall = max(self.longest_stall, time.monotonic() - moved_at)
            if floor > self.ack_floor or self.ack_floor >= next(reversed(confirmed), 0):
                moved_at = time.monotonic()
            self.ack_floor = max(self.ack_floor, floor)
            await asyncio.sleep(0.25)

    async def settles(self, last_sequence: int) -> bool:
        """Waits for as long as the ACK floor moves, since a long run leaves a backlog."""
        floor = None
        while floor != self.ack_floor:
            floor = self.ack_floor
            if await until(lambda: self.has_settled(last_sequence), PATIENCE, 0.25):
                return True
        return False

    async def has_settled(self, last_sequence: int) -> bool:
        info = await self.cluster.ask(self.info_endpoint)
        if not info or info["num_ack_pending"]:
            return False
        return info["delivered"]["stream_seq"] >= last_sequence

    async def stop(self) -> None:
        for worker in self.workers:
            worker.signal(signal.SIGTERM)
        await expect("workers to stop", lambda: all(w.status is not None for w in self.workers))
