"""The messages that cases publish."""

import hashlib
import os
from dataclasses import dataclass, field
from typing import Any

SUBJECT = "orders.new"


@dataclass
class Message:
    body: bytes
    subject: bytes = SUBJECT.encode()
    headers: list[tuple[bytes, bytes]] = field(default_factory=list)
    poison: bool = False  # True where dead-lettering it is a correct outcome
    sequence: int = 0

    @property
    def key(self) -> tuple[int, str]:
        """Its identity, which stays unique even when a stream's sequences start again."""
        return self.sequence, hashlib.sha256(self.body).hexdigest()

    def frame(self) -> bytes:
        """Wire form. Client libraries refuse or tidy much of what these tests must send."""
        if not self.headers:
            return b"PUB %b %d\r\n%b\r\n" % (self.subject, len(self.body), self.body)
        head = b"NATS/1.0\r\n" + b"".join(b"%b: %b\r\n" % h for h in self.headers) + b"\r\n"
        sizes = b"%d %d" % (len(head), len(head) + len(self.body))
        return b"HPUB %b %b\r\n%b%b\r\n" % (self.subject, sizes, head, self.body)


def healthy(**fields: Any) -> Message:
    return Message(b'{"id":"%b"}' % os.urandom(8).hex().encode(), **fields)


def many(count: int) -> list[Message]:
    return [healthy() for _ in range(count)]


def with_id(message_id: bytes) -> Message:
    return healthy(headers=[(b"Nats-Msg-Id", message_id)])


def not_json(padding: int = 0) -> Message:
    return Message(b"not json " + os.urandom(8).hex().encode() + b"x" * padding, poison=True)


def amid_healthy(*odd: Message) -> list[Message]:
    """One batch: 20 healthy messages, the odd ones, and 20 more healthy ones."""
    return [*many(20), *odd, *many(20)]
