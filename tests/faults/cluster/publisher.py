"""Publishes numbered messages at a steady rate, and remembers which the stream confirmed."""

import asyncio
import contextlib
import json
import time
from collections.abc import Callable

import nats

from cluster.servers import Cluster
from harness.messages import SUBJECT
from harness.verdicts import Abort

BURSTS_PER_SECOND = 10
SILENCE = 1  # seconds with no confirmation, after which the rest of a burst is sent again


class Publisher:
    def __init__(self, cluster: Cluster, rate: int) -> None:
        self.client, self.rate = cluster.client, rate
        self.inbox = self.client.new_inbox()
        self.confirmed: dict[int, int] = {}  # each message's number, by its stream sequence
        self.waiting: set[int] = set()
        self.reused: int | None = None

    async def run(self, goes_on: Callable[[], bool]) -> None:
        await self.client.subscribe(f"{self.inbox}.*", cb=self._note)
        size = max(self.rate // BURSTS_PER_SECOND, 1)
        while goes_on():
            due, first = time.monotonic() + size / self.rate, len(self.confirmed)
            self.waiting = set(range(first, first + size))
            while self.waiting:
                await self._send_burst()
            if self.reused:
                raise Abort(f"the stream confirmed two messages as sequence {self.reused}")
            await asyncio.sleep(due - time.monotonic())

    async def _send_burst(self) -> None:
        """A retry may add a second copy, which is a message of its own to the stream and to us."""
        with contextlib.suppress(OSError, nats.errors.Error):
            for number in sorted(self.waiting):
                body = b'{"number":%d}' % number
                await self.client.publish(SUBJECT, body, f"{self.inbox}.{number}")
        left, heard_at = len(self.waiting), time.monotonic()
        while self.waiting and time.monotonic() - heard_at < SILENCE:
            await asyncio.sleep(0.01)
            if len(self.waiting) < left:
                left, heard_at = len(self.waiting), time.monotonic()

    async def _note(self, reply: nats.aio.msg.Msg) -> None:
        answer, number = json.loads(reply.data or "{}"), int(reply.subject.rpartition(".")[2])
        if number in self.waiting and answer.get("seq") and "error" not in answer:
            self.waiting.remove(number)
            if self.confirmed.setdefault(answer["seq"], number) != number:
                self.reused = answer["seq"]
