"""A loopback proxy that cuts, delays or silently drops the traffic between workers and a server."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from harness.processes import HOST


@dataclass(eq=False)
class Link:
    ends: tuple[asyncio.StreamWriter, asyncio.StreamWriter]
    is_silent: bool = False

    def cut(self) -> None:
        for end in self.ends:
            end.transport.abort()


class Proxy:
    def __init__(self, server_port: int) -> None:
        self.server_port = server_port
        self.delay = 0.0  # seconds, in each direction
        self.on_data: Callable[[bytes], Awaitable[None]] | None = None
        self.rewrite: Callable[[bytes], bytes] = bytes
        self.links: set[Link] = set()

    async def start(self) -> None:
        self._listener = await asyncio.start_server(self._serve, HOST, 0)
        self.url = f"nats://{HOST}:{self._listener.sockets[0].getsockname()[1]}"

    def close(self) -> None:
        self._listener.close()
        self.cut()

    def cut(self) -> None:
        for link in self.links:
            link.cut()

    def silence(self) -> None:
        """Drop all that the open links carry, for good, as a firewall that forgot them would."""
        for link in self.links:
            link.is_silent = True

    async def _serve(self, from_worker: asyncio.StreamReader, worker: asyncio.StreamWriter) -> None:
        with contextlib.closing(worker), contextlib.suppress(OSError, asyncio.CancelledError):
            from_server, server = await asyncio.open_connection(HOST, self.server_port)
            link = Link((worker, server))
            self.links.add(link)
            try:
                await asyncio.gather(
                    self._carry(link, from_worker, server), self._carry(link, from_server, worker)
                )
            finally:
                link.cut()
                self.links.remove(link)

    async def _carry(
        self, link: Link, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        """What is still delayed when its sender hangs up is lost."""
        in_transit: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

        async def deliver() -> None:
            while True:
                due, data = await in_transit.get()
                await asyncio.sleep(due - time.monotonic())
                if not link.is_silent and not writer.is_closing():
                    writer.write(data)

        delivery = asyncio.create_task(deliver())
        with contextlib.suppress(OSError):
            while data := await reader.read(1 << 16):
                in_transit.put_nowait((time.monotonic() + self.delay, self.rewrite(data)))
                if self.on_data:
                    await self.on_data(data)
        delivery.cancel()
        if not link.is_silent:
            link.cut()
