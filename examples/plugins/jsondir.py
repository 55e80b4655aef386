#!/usr/bin/env python3
"""A nats-sink plugin that keeps each JSON message in a file of its own.

Put it on PATH as nats-sink-plugin-jsondir. The protocol is in docs/sinks/plugins.md.
"""

import base64
import hashlib
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

Object = dict[str, Any]


def find_problems(config: Object) -> list[Object]:
    problems = [
        {"field": key, "message": "is not a setting of jsondir"}
        for key in config
        if key not in ("type", "directory")
    ]
    if not isinstance(config.get("directory"), str):
        problems.append({"field": "directory", "message": "must be the path of a directory"})
    return problems


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Store:
    def __init__(self, directory: Path) -> None:
        self.directory = directory.absolute()

    def prepare(self) -> None:
        self.directory.mkdir(exist_ok=True)
        sync(self.directory.parent)

    def write(self, records: list[Object]) -> list[Object]:
        self.prepare()
        outcomes = [self.put(record) for record in records]
        # The reply leads to the ACK, so the new names must be on the disk first.
        sync(self.directory)
        return outcomes

    def put(self, record: Object) -> Object:
        try:
            payload = base64.b64decode(record["payload_base64"]).decode()
            json.loads(payload)
        except (ValueError, RecursionError):
            return {"status": "rejected", "reason": "the payload is not JSON"}
        identity = record["idempotency_key"]
        path = self.directory / f"{hashlib.sha256(identity.encode()).hexdigest()}.json"
        if path.exists():
            return {"status": "duplicate"}
        # The payload is spliced in as text, which keeps every digit of its numbers.
        sequence, subject = record["stream_sequence"], json.dumps(record["subject"])
        text = f'{{"stream_sequence":{sequence},"subject":{subject},"payload":{payload}}}\n'
        with tempfile.NamedTemporaryFile(dir=self.directory, prefix=".", suffix=".tmp") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
            os.link(file.name, path)
        return {"status": "stored"}


class Plugin:
    store: Store

    def answer(self, request: Object) -> Object:
        match request["op"]:
            case "describe":
                return {"protocol": 1, "name": "jsondir", "production_ready": False}
            case "validate":
                return {"problems": find_problems(request["config"])}
            case "open":
                self.store = Store(Path(request["config"]["directory"]))
            case "check":
                self.store.prepare()
            case "write":
                return {"outcomes": self.store.write(request["records"])}
            case "close":
                pass
            case _:
                return {"error": {"kind": "misconfigured", "message": "unknown op"}}
        return {}


def main() -> None:
    plugin = Plugin()
    for line in sys.stdin.buffer:
        request = json.loads(line)
        try:
            reply = plugin.answer(request)
        except OSError as error:
            reply = {"error": {"kind": "unavailable", "message": str(error)}}
        print(json.dumps({"id": request["id"], **reply}), flush=True)


if __name__ == "__main__":
    main()
