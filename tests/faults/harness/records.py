"""Read the file sink's output back, exactly."""

import base64
import json
import os
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

from harness.messages import Message
from harness.verdicts import Abort

NESTING = 3000  # depth of the most deeply nested payload that must be readable


@dataclass(frozen=True)
class Number:
    """A JSON number, compared by exact value, that remembers how it was spelt."""

    value: Decimal
    spelling: str = field(compare=False)


def parse_exact(text: bytes) -> Any:
    """Parse strict JSON without rounding a number or dropping a repeated key."""

    def number(spelling: str) -> Number:
        return Number(Decimal(spelling), spelling)

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(dict(pairs)) != len(pairs):
            raise ValueError("repeated key")
        return dict(pairs)

    def refuse(constant: str) -> None:
        raise ValueError(constant)

    return json.loads(
        text.decode(),
        parse_int=number,
        parse_float=number,
        parse_constant=refuse,
        object_pairs_hook=unique,
    )


def is_faithful(record: dict[str, Any], body: bytes) -> bool:
    """True if the record holds the very bytes (wrapped) or the same JSON value (unwrapped)."""
    payload = record["payload"]
    try:
        if not record["payload_info"]["wrapped"]:
            return payload == parse_exact(body)
        if payload["_nats_sinks"]["payload_encoding"] == "base64":
            return base64.b64decode(payload["payload"]) == body
        return payload["payload"].encode() == body
    except (ValueError, KeyError, TypeError):
        return False


class Output:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._parsed: dict[tuple[Path, int, int], dict[str, Any] | None] = {}

    def files(self) -> list[Path]:
        """Finished output files. Temporary files do not end in `.json`."""
        walk = os.walk(self.directory)
        return [Path(top, n) for top, _, names in walk for n in names if n.endswith(".json")]

    def records(self) -> list[dict[str, Any] | None]:
        """Every stored record; None stands for a file that is not a whole record."""
        records = []
        for path in self.files():
            stat = path.stat()
            version = (path, stat.st_mtime_ns, stat.st_size)
            if version not in self._parsed:
                try:
                    record = parse_exact(path.read_bytes())
                    sequence = int(record["stream_sequence"].value)
                    record["key"] = sequence, record["payload_info"]["sha256"]
                except (ValueError, KeyError, TypeError, AttributeError):
                    record = None
                self._parsed[version] = record
            records.append(self._parsed[version])
        return records

    def record_of(self, message: Message) -> dict[str, Any]:
        for record in self.records():
            if record and record["key"] == message.key:
                return record
        raise Abort(f"message {message.sequence} was not stored")
