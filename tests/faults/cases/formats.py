"""What earlier versions stored, in tests/formats, is read and continued."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

from harness.broker import DLQ_STREAM, DLQ_SUBJECT
from harness.formats import FIXTURES, save_config, sinks, stream_folder, succeed
from harness.messages import many
from harness.records import Output
from harness.registry import case
from harness.rig import Rig

RECORD_SUFFIXES = (".json", ".jsonl", ".parquet")


def contents(folder: Path) -> set[object]:
    """The rows of a database, or the name and bytes of each file of records."""
    if (path := folder / "events.db").exists():
        with contextlib.closing(sqlite3.connect(path)) as database:
            return set(database.execute("SELECT * FROM events"))
    return {(p, p.read_bytes()) for p in folder.rglob("*") if p.suffix in RECORD_SUFFIXES}


def essence(folder: Path) -> dict[object, object]:
    keys = ("subject", "message_id", "payload", "payload_info")
    return {r["key"]: [r[key] for key in keys] for r in Output(folder).records()}


def copies_of_fixtures(rig: Rig) -> list[Path]:
    versions = sorted(shutil.copytree(FIXTURES, rig.root / "formats").glob("*/stream"))
    rig.figures["versions"] = len(versions)
    rig.require(versions, "no fixtures")
    return [stream.parent for stream in versions]


@case
async def old_stores_continue(rig: Rig) -> None:
    """Each sink knows the messages that an earlier version stored, and adds only a new one."""
    for old in copies_of_fixtures(rig):
        await rig.broker.stop()
        shutil.rmtree(stream_folder(rig))
        shutil.copytree(old / "stream", stream_folder(rig))
        await rig.broker.start()
        configs = {old / name: save_config(rig, name, sink) for name, sink in sinks(old).items()}
        before = {store: contents(store) for store in configs if store.exists()}
        for added in (0, 1):
            if added:
                await rig.publish(many(added))
            for store, held in before.items():
                await succeed(rig, rig.sink_bin, "run", "--until-drained", configs[store])
                now, name = contents(store), f"{old.name}/{store.name}"
                rig.require(held and held <= now, f"{name} was changed")
                rig.require(len(now - held) == added, f"{name} grew by {len(now - held)}")
        rig.require(not await rig.broker.last_sequence(DLQ_STREAM), "messages dead-lettered")


@case
async def old_spools_forward(rig: Rig) -> None:
    """An earlier version's spool is forwarded with all that its file sink stored."""

    for old in copies_of_fixtures(rig):
        spool = save_config(rig, "spool", sinks(old)["spool"])
        target = save_config(rig, "target", {"type": "file", "directory": str(old / "forwarded")})
        await succeed(rig, rig.sink_bin, "replay-spool", spool, target)
        expected = essence(old / "file")
        rig.require(expected and essence(old / "forwarded") == expected, f"{old.name} differs")


@case
async def old_snapshots_read(rig: Rig) -> None:
    """nats-sink-metrics reads an earlier version's snapshot."""
    for old in copies_of_fixtures(rig):
        path = old / "snapshot.json"
        for name in ("messages_acked_total", "messages_dlq_total"):
            shown = await succeed(rig, f"{rig.sink_bin}-metrics", "get", path, name)
            expected = json.loads(path.read_bytes())["counters"][name]
            rig.require(expected and float(shown) == expected, f"{old.name}: {name} is {shown}")


@case
async def old_letters_redrive(rig: Rig) -> None:
    """An earlier version's dead letter is redriven to the record that its file sink stored."""
    for old in copies_of_fixtures(rig):
        lines = (old / "dead-letter.headers").read_text().splitlines()
        headers = dict(line.split(": ") for line in lines)
        body = (old / "dead-letter.json").read_bytes()
        await rig.broker.js.publish(DLQ_SUBJECT, body, headers=headers)
        config = save_config(rig, "strict", {"type": "file", "directory": str(old / "redriven")})
        await succeed(rig, rig.sink_bin, "dlq", "redrive", config, "--execute")
        [(key, record)] = essence(old / "redriven").items()
        rig.require(essence(old / "file").get(key) == record, f"{old.name} differs")
