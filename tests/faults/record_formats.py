#!/usr/bin/env python3
"""Writes tests/formats/NAME: a small stream, and what a build stores of it in each format.

Use the oldest supported server, so that all later ones can open the stream.
"""

import argparse
import asyncio
import shutil
import tempfile
from pathlib import Path

from harness.broker import DLQ_STREAM
from harness.command_line import executable
from harness.formats import FIXTURES, save_config, sinks, stream_folder, succeed
from harness.messages import Message
from harness.processes import Ports
from harness.rig import JSON_ONLY, Rig

MESSAGES = [
    Message(b'{"id":9007199254740993,"total":12.50}', headers=[(b"Nats-Msg-Id", b"order-1")]),
    Message('{"city":"Malmö"}'.encode(), headers=[(b"Tag", b"a"), (b"Tag", b"b")]),
    Message(b"\xff\x00 not JSON"),
]


async def record(rig: Rig, target: Path) -> None:
    stored = rig.root / "stored"
    (stored / "sqlite").mkdir(parents=True)
    await rig.open()
    await rig.publish(MESSAGES)
    metrics = {"enabled": True, "snapshot_file": str(stored / "snapshot.json")}
    configs = [save_config(rig, name, sink) for name, sink in sinks(stored).items()]
    configs.append(save_config(rig, "strict", rig.config["sink"] | JSON_ONLY, metrics=metrics))
    for config in configs:
        await succeed(rig, rig.sink_bin, "run", "--until-drained", config)
    letter = await rig.broker.js.get_msg(DLQ_STREAM, 1)
    (stored / "dead-letter.json").write_bytes(letter.data)
    headers = "".join(f"{name}: {value}\n" for name, value in sorted(letter.headers.items()))
    (stored / "dead-letter.headers").write_text(headers)
    await rig.broker.stop()
    shutil.copytree(stream_folder(rig), stored / "stream", ignore=shutil.ignore_patterns("obs"))
    shutil.copytree(stored, target)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="the build's version")
    parser.add_argument("--bin", type=executable, required=True)
    parser.add_argument("--server", type=executable, required=True)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="formats-") as root:
        rig = Rig(options.bin, options.server, Path(root), Ports(None))
        try:
            await record(rig, FIXTURES / options.name)
        finally:
            await rig.close()


if __name__ == "__main__":
    asyncio.run(main())
