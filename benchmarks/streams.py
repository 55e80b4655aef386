"""A small NATS client, and the orders with which it fills a stream."""

import json
import random
import socket
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cache

from kit.report import require
from kit.servers import HOST

WINDOW_BYTES = 1 << 20
DISTINCT_TAILS = 997
ITEMS = 20_000

compact = json.JSONEncoder(separators=(",", ":")).encode


@dataclass(frozen=True)
class Stream:
    """It holds `count` orders of `size` bytes."""

    name: str
    count: int
    size: int

    @property
    def subject(self) -> str:
        return f"{self.name}.*"

    def frame(self, sequence: int, reply: str = "") -> str:
        head, body = (
            f"NATS/1.0\r\nNats-Msg-Id: m-{sequence:09d}\r\n\r\n",
            orders(self.size)(sequence),
        )
        sizes = f"{len(head)} {len(head) + len(body)}"
        return f"HPUB {self.name}.created {reply} {sizes}\r\n{head}{body}\r\n"


class Nats:
    """Just enough of the protocol for the JetStream API and fast publishing."""

    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection((HOST, port), timeout=60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.reader = self.socket.makefile("rb")
        self.version = json.loads(self.reader.readline()[5:])["version"]
        self.inbox = f"_INBOX.bench{random.getrandbits(48):x}"
        self.send(f'CONNECT {{"verbose":false,"headers":true}}\r\nSUB {self.inbox} 1\r\n')

    def send(self, text: str) -> None:
        self.socket.sendall(text.encode())

    def receive(self) -> tuple[str, bytes]:
        """The subject and the body of the next message."""
        while line := self.reader.readline():
            if line.startswith(b"PING"):
                self.send("PONG\r\n")
            elif line.startswith(b"-ERR"):
                raise RuntimeError(line.decode().strip())
            elif line.startswith((b"MSG", b"HMSG")):
                fields = line.split()
                return fields[1].decode(), self.reader.read(int(fields[-1]) + 2)[:-2]
        raise ConnectionError("NATS closed the connection")

    def api(self, path: str, body: dict | None = None) -> dict:
        text = json.dumps(body) if body else ""
        self.send(f"PUB $JS.API.{path} {self.inbox} {len(text)}\r\n{text}\r\n")
        return json.loads(self.receive()[1])

    def consumers(self, stream: str) -> list[dict]:
        return self.api(f"CONSUMER.LIST.{stream}")["consumers"] or []

    def delete_consumers(self, stream: str) -> None:
        for consumer in self.consumers(stream):
            self.api(f"CONSUMER.DELETE.{stream}.{consumer['name']}")

    def fill(self, stream: Stream) -> None:
        """Makes the stream anew, on file storage."""
        self.api(f"STREAM.DELETE.{stream.name}")
        config = {"name": stream.name, "subjects": [stream.subject], "storage": "file"}
        # A short duplicate window keeps the server from holding every message id in memory.
        made = self.api(f"STREAM.CREATE.{stream.name}", {**config, "duplicate_window": 10**9})
        require("error" not in made, f"the stream was refused: {made}")
        sent, window = 0, max(1, WINDOW_BYTES // stream.size)
        while sent < stream.count:
            last = min(sent + window, stream.count)
            frames = [*map(stream.frame, range(sent + 1, last)), stream.frame(last, self.inbox)]
            # The server has stored the window before while this one was made.
            self.expect_stored(sent)
            self.send("".join(frames))
            sent = last
        self.expect_stored(sent)

    def expect_stored(self, sequence: int) -> None:
        if sequence:
            answer = json.loads(self.receive()[1])
            require(answer.get("seq") == sequence, f"message {sequence} was answered by {answer}")


def epoch_seconds(server_time: str) -> float:
    return datetime.fromisoformat(server_time).timestamp()


@cache
def orders(size: int) -> Callable[[int], str]:
    """A function from a sequence number to an order as JSON of `size` bytes, 160 or more."""
    pick = random.Random(size)

    def item() -> str:
        sku, price = f"s-{pick.randrange(10**6):06d}", pick.randrange(10**4) / 100
        return f'{{"sku":"{sku}","qty":{pick.randrange(1, 9)},"price":{price:.2f}}}'

    items = [item() for _ in range(min(ITEMS, size * 10))]
    item_bytes = max(map(len, items)) + 1

    def tail(_: int) -> str:
        fields = {
            "customer": f"c-{pick.randrange(10**6):06d}",
            "status": pick.choice(["new", "paid", "shipped"]),
            "amount": pick.randrange(10**5) / 100,
            "express": pick.random() < 0.5,
            "created_at": f"2026-01-{pick.randrange(1, 29):02d}T12:{pick.randrange(60):02d}:00Z",
        }
        start = compact(fields)[1:-1]
        room = size - len(f'{{"id":"o-000000000",{start},"items":[],"note":""}}')
        listed = ",".join(pick.choices(items, k=max(0, room - 20) // item_bytes))
        note = "".join(pick.choices("abcdefgh ", k=max(0, room - len(listed))))
        return f'{start},"items":[{listed}],"note":"{note}"}}'

    # Small orders are too many to make each anew, and large ones too large to keep.
    tail_of = cache(tail) if size <= 4096 else tail
    return lambda sequence: f'{{"id":"o-{sequence:09d}",{tail_of(sequence % DISTINCT_TAILS)}'
