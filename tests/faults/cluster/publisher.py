"""Publishes numbered messages at a steady rate, and remembers which the stream confirmed."""

import asyncio
import time
from collections.abc import Callable

from cluster.servers import Cluster
from harness.messages import SUBJECT
from harness.verdicts import Abort

BURSTS_PER_SECOND = 10


class Publisher:
    def __init__(self, cluster: Cluster, rate: int) -> None:
        self.cluster, self.rate = cluster, rate
        self.confirmed: dict[int, int] = {}  # each message's number, by its stream sequence

    async def run(self, goes_on: Callable[[], bool]) -> None:
        size = max(self.rate // BURSTS_PER_SECOND, 1)
        while goes_on():
            due, first = time.monotonic() + size / self.rate, len(self.confirmed)
            await asyncio.gather(*map(self._publish, range(first, first + size)))
            await asyncio.sleep(due - time.monotonic())

    async def _publish(self, number: int) -> None:
        """A retry may add a second copy, which is a message of its own to the stream and to us."""
        while not (answer := await self.cluster.request(SUBJECT, b'{"number":%d}' % number)):
            await asyncio.sleep(0.2)
        if self.confirmed.setdefault(answer["seq"], number) != number:
            raise Abort(f"the stream confirmed two messages as sequence {answer['seq']}")
