#!/usr/bin/env python3
"""Writes tests/formats/NAME: a small stream, and what a build stores of it in each format.

Use the oldest supported server, so that all later ones can open the stream. DUCKDB_LIBRARY must
name DuckDB's library.
"""

import argparse
import asyncio
import gzip
import json
import shutil
import tempfile
from pathlib import Path

import pymysql

from cluster.servers import expect
from cluster.stores import MariaDb, Postgres
from harness.broker import DLQ_STREAM, STREAM
from harness.command_line import executable
from harness.formats import (
    FIXTURES,
    REPLAYED,
    TABLE,
    replay_command,
    save_config,
    signed_configs,
    stream_folder,
    succeed,
)
from harness.messages import Message
from harness.processes import Ports
from harness.rig import JSON_ONLY, Rig

MESSAGES = [
    Message(b'{"id":9007199254740993,"total":12.50}', headers=[(b"Nats-Msg-Id", b"order-1")]),
    Message('{"city":"Malmö"}'.encode(), headers=[(b"Tag", b"a"), (b"Tag", b"b")]),
    # Fields can read it, but `json_only` refuses it.
    Message(b'{"note": "a", "note": "b"}\n'),
]


POSTGRES_DUMP = """
    (SELECT format('CREATE TABLE events (%s, %s)',
        string_agg(
            concat(quote_ident(attname), ' ', format_type(atttypid, atttypmod),
                ' COLLATE ' || nullif(attcollation, 0)::regcollation,
                ' DEFAULT ' || pg_get_expr(adbin, adrelid),
                CASE WHEN attnotnull THEN ' NOT NULL' END),
            ', ' ORDER BY attnum),
        (SELECT pg_get_constraintdef(oid) FROM pg_constraint
            WHERE conrelid = 'events'::regclass AND contype = 'p'))
    FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE attrelid = 'events'::regclass AND attnum > 0)
    UNION ALL SELECT format('INSERT INTO events SELECT (%L::events).*', events) FROM events
"""


async def fill(rig: Rig, sink: dict[str, object]) -> None:
    config = save_config(rig, sink["type"], sink | TABLE, custody={"enabled": True})
    await succeed(rig, rig.sink_bin, "run", "--until-drained", config)


async def record_servers(rig: Rig, options: argparse.Namespace, stored: Path) -> None:
    """A table is kept as the statements that make it again, one on each line."""
    postgres = Postgres(options.postgres, rig.children, rig.lease_port)
    await postgres.open()
    await fill(rig, postgres.sink)
    rows = await postgres.select(POSTGRES_DUMP)
    (stored / "postgres.sql").write_text("".join(f"{statement}\n" for [statement] in rows))
    mariadb = MariaDb(options.mariadbd, rig.children, rig.lease_port)
    await mariadb.open()
    await fill(rig, mariadb.sink)
    with pymysql.connect(**mariadb.login) as connection, connection.cursor() as cursor:
        cursor.execute("SHOW CREATE TABLE events")
        lines = [" ".join(cursor.fetchone()[1].split())]
        cursor.execute("SELECT * FROM events")
        lines += [
            cursor.mogrify("INSERT INTO events VALUES %s", [row]) for row in cursor.fetchall()
        ]
    (stored / "mysql.sql").write_text("".join(f"{line}\n" for line in lines))


async def record_duckdb(rig: Rig, stored: Path) -> None:
    """Its files are mostly empty blocks, so they are kept compressed."""
    await fill(rig, {"type": "duckdb", "path": "events.duckdb"})
    source = ["--source-uri", rig.broker.url, "--source-table", STREAM]
    destination = ["--dest-uri", "duckdb:///ingest.duckdb", "--dest-table", "dest.events"]
    await succeed(rig, rig.sink_bin, "ingest", *source, *destination)
    for name in ("events.duckdb", "ingest.duckdb"):
        (stored / f"{name}.gz").write_bytes(gzip.compress((rig.root / name).read_bytes(), mtime=0))


async def record_replay(rig: Rig, stored: Path) -> None:
    """All that a stopped replay leaves is its consumer."""
    (rig.root / REPLAYED).touch()  # in the way of the sink's folder, so that the replay waits
    replay = rig.children.spawn(replay_command(rig), "replay")
    await expect("the replay's consumer", lambda: rig.broker.js.consumers_info(STREAM))
    replay.kill()
    [consumer] = await rig.broker.js.consumers_info(STREAM)
    (stored / "replay.json").write_text(json.dumps(consumer.config.as_dict(), indent=2) + "\n")


async def record(rig: Rig, options: argparse.Namespace) -> None:
    stored = rig.root / "stored"
    for database in ("sqlite", "own-keyless", "own-keyed"):
        (stored / database).mkdir(parents=True)
    await rig.open()
    await rig.publish(MESSAGES)
    await record_replay(rig, stored)
    await record_duckdb(rig, stored)
    await record_servers(rig, options, stored)
    metrics = {"enabled": True, "snapshot_file": str(stored / "snapshot.json")}
    configs = list(signed_configs(rig, stored).values())
    configs.append(save_config(rig, "strict", rig.config["sink"] | JSON_ONLY, metrics=metrics))
    for config in configs:
        await succeed(rig, rig.sink_bin, "run", "--until-drained", config)
    letter = await rig.broker.js.get_msg(DLQ_STREAM, 1)
    (stored / "dead-letter.json").write_bytes(letter.data)
    headers = "".join(f"{name}: {value}\n" for name, value in sorted(letter.headers.items()))
    (stored / "dead-letter.headers").write_text(headers)
    await rig.broker.stop()
    shutil.copytree(stream_folder(rig), stored / "stream", ignore=shutil.ignore_patterns("obs"))
    shutil.copytree(stored, FIXTURES / options.name)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="the build's version")
    for program in ("--bin", "--server", "--postgres", "--mariadbd"):
        parser.add_argument(program, type=executable, required=True)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="formats-") as root:
        rig = Rig(options.bin, options.server, Path(root), Ports(None))
        try:
            await record(rig, options)
        finally:
            await rig.close()


if __name__ == "__main__":
    asyncio.run(main())
