"""One nats-server, with the streams and the consumer that a case uses."""

import asyncio
import contextlib
import json
import signal
from typing import Any

import nats
from nats.js import api
from nats.js.errors import NotFoundError

from harness.messages import Message
from harness.processes import HOST, Children, until
from harness.verdicts import Abort

STREAM, SUBJECTS, CONSUMER = "ORDERS", "orders.>", "fault-sink"
DLQ_STREAM, DLQ_SUBJECT = "DEAD", "dead.orders"
# For the harness's own requests, which a busy disk can hold up for many seconds.
PATIENCE_SECONDS = 20


class Broker:
    def __init__(self, executable: str, port: int, children: Children) -> None:
        self.executable, self.port, self.children = executable, port, children
        self.url = f"nats://{HOST}:{port}"
        self._client: nats.NATS | None = None

    async def start(self) -> None:
        store = str(self.children.root / "jetstream")
        argv = [self.executable, "-a", HOST, "-p", str(self.port), "-js", "-sd", store]
        self.process = self.children.spawn(argv, "server")
        if not await until(lambda: b"Server is ready" in self.process.log.read_bytes(), 10):
            raise Abort(f"nats-server did not start: {self.process.last_line()}")
        self._client = await nats.connect(
            self.url, allow_reconnect=False, connect_timeout=PATIENCE_SECONDS
        )
        self.js = self._client.jetstream(timeout=PATIENCE_SECONDS)

    async def stop(self, number: int = signal.SIGTERM) -> None:
        await self.disconnect()
        self.process.signal(number)
        if not await until(lambda: self.process.status is not None, 10):
            raise Abort("nats-server did not stop")

    async def disconnect(self) -> None:
        client, self._client = self._client, None
        if client:
            with contextlib.suppress(OSError, nats.errors.Error):
                await client.close()

    async def add_stream(self) -> None:
        await self.js.add_stream(name=STREAM, subjects=[SUBJECTS])

    async def add_dlq_stream(self, **limits: Any) -> None:
        await self.js.add_stream(name=DLQ_STREAM, subjects=[DLQ_SUBJECT], **limits)

    async def add_consumer(self, **settings: Any) -> None:
        config = {"durable_name": CONSUMER, "filter_subject": SUBJECTS, "ack_policy": "explicit"}
        request = json.dumps({"stream_name": STREAM, "config": config | settings}).encode()
        subject = f"$JS.API.CONSUMER.DURABLE.CREATE.{STREAM}.{CONSUMER}"
        if error := json.loads((await self._client.request(subject, request, 5)).data).get("error"):
            raise Abort(f"cannot create the consumer: {error}")

    async def consumer(self) -> api.ConsumerInfo | None:
        with contextlib.suppress(NotFoundError):
            return await self.js.consumer_info(STREAM, CONSUMER)
        return None

    async def last_sequence(self, stream: str = STREAM) -> int:
        with contextlib.suppress(NotFoundError):
            return (await self.js.stream_info(stream)).state.last_seq
        return 0

    async def publish(self, messages: list[Message]) -> None:
        for sequence, message in enumerate(messages, await self.last_sequence() + 1):
            message.sequence = sequence
        reader, writer = await asyncio.open_connection(HOST, self.port)
        with contextlib.closing(writer):
            await reader.readline()
            writer.write(b'CONNECT {"verbose":false,"headers":true}\r\n')
            writer.write(b"".join(message.frame() for message in messages) + b"PING\r\n")
            while (reply := await reader.readline()) != b"PONG\r\n":
                if not reply or reply.startswith(b"-ERR"):
                    raise Abort(f"the server refused a test message: {reply!r}")

        async def all_in_stream() -> bool:
            return await self.last_sequence() >= messages[-1].sequence

        if not await until(all_in_stream, 5):
            raise Abort("the stream did not take every test message")
