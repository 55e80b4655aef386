"""What earlier versions stored, in tests/formats, is read and continued."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

from nats.js.api import ConsumerConfig

from harness.broker import DLQ_STREAM, DLQ_SUBJECT, STREAM
from harness.formats import (
    FIXTURES,
    PUBLIC_KEY,
    REPLAYED,
    replay_command,
    save_config,
    signed_configs,
    sinks,
    stream_folder,
    succeed,
)
from harness.messages import many
from harness.records import Output
from harness.registry import case
from harness.rig import Rig

RECORD_SUFFIXES = (".json", ".jsonl", ".parquet")


def contents(folder: Path) -> set[object]:
    """The rows of a database, or the name and bytes of each file of records or manifest."""
    if (path := folder / "events.db").exists():
        with contextlib.closing(sqlite3.connect(path)) as database:
            return set(database.execute("SELECT * FROM events"))
    files = folder.rglob("manifest.json" if folder.name == "review" else "*")
    return {(path, path.read_bytes()) for path in files if path.suffix in RECORD_SUFFIXES}


def essence(folder: Path) -> dict[object, object]:
    keys = ("subject", "message_id", "payload", "payload_info")
    return {r["key"]: [r[key] for key in keys] for r in Output(folder).records()}


def copies_of_fixtures(rig: Rig) -> list[Path]:
    versions = sorted(shutil.copytree(FIXTURES, rig.root / "formats").glob("*/stream"))
    rig.figures["versions"] = len(versions)
    rig.require(versions, "no fixtures")
    return [stream.parent for stream in versions]


async def restore_stream(rig: Rig, old: Path) -> None:
    await rig.broker.stop()
    shutil.rmtree(stream_folder(rig))
    shutil.copytree(old / "stream", stream_folder(rig))
    await rig.broker.start()


@case
async def old_stores_continue(rig: Rig) -> None:
    """Each sink knows the messages that an earlier version stored, and adds only a new one."""
    for old in copies_of_fixtures(rig):
        await restore_stream(rig, old)
        configs = signed_configs(rig, old)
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
async def old_ledgers_verify(rig: Rig) -> None:
    """Each store passes under an earlier version's ledger, whose chain a worker then extends."""

    async def verified_head(config: Path, records: int) -> list[str]:
        argv = [rig.sink_bin, "verify", config, "--json", "--public-key", PUBLIC_KEY]
        report = json.loads(await succeed(rig, *argv))
        counts = [report["counts"][key] for key in ("verified", "signed")]
        rig.require(counts == [records] * 2, f"{config.stem}: {report}")
        [head] = report["heads"]
        return head.split(":")

    for old in copies_of_fixtures(rig):
        await restore_stream(rig, old)
        # The rows of a user's own table have no custody hashes to verify.
        configs = {
            store: path
            for store, path in signed_configs(rig, old).items()
            if store.exists() and not store.name.startswith("own-")
        }
        heads = {store: await verified_head(config, 3) for store, config in configs.items()}
        await rig.publish(many(1))
        await succeed(rig, rig.sink_bin, "run", "--until-drained", configs[old / "file"])
        (chain, number, _), new = heads[old / "file"], await verified_head(configs[old / "file"], 4)
        rig.require(new[0] == chain and int(new[1]) > int(number), f"{old.name}: the head is {new}")


@case
async def old_replays_resume(rig: Rig) -> None:
    """A replay that an earlier version began ends where that one would have."""
    for old in copies_of_fixtures(rig):
        await restore_stream(rig, old)
        consumer = ConsumerConfig.from_response(json.loads((old / "replay.json").read_bytes()))
        await rig.broker.js.add_consumer(STREAM, consumer)
        await rig.publish(many(1))
        await succeed(rig, *replay_command(rig))
        replayed = (rig.root / REPLAYED).rename(old / REPLAYED)
        rig.require(essence(replayed) == essence(old / "file"), f"{old.name} differs")
        rig.require(not await rig.broker.js.consumers_info(STREAM), "its consumer is left")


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
