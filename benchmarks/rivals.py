"""How each rival fills a destination: tuned as its manual advises, and durable before its ACKs."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from databases import Ingest, Orders, postgres_url
from destinations import Destination, Iceberg, JsonLines, Parquet
from isolation import obtain
from lab import CONSUMER, Command, Lab
from streams import Stream

# ingestr would download a driver, unless a manifest names a library that it can load.
INGESTRS_DUCKDB = "1.5.5-r.5"
MANIFEST = """manifest_version = 1
name = "DuckDB"
[Driver]
entrypoint = "duckdb_adbc_init"
shared = "{}"
"""
START_ROUTE = """import signal, sys, mq_bridge
route = mq_bridge.Route.from_str(sys.argv[1])
route.start()
signal.pause()
"""


@dataclass(frozen=True)
class Rival:
    name: str
    # Empties the destination, and says how the rival fills it.
    command: Callable[[Any, Stream], Command]
    # A slow rival gets fewer messages than nats-sink.
    count: int | None = None


def bridge(lab: Lab, stream: Stream, output: dict, **route: int) -> Command:
    source = {"url": lab.nats_url, "stream": stream.name, "subject": stream.subject}
    source |= {"prefetch_count": 50_000, "source_metadata": True}
    config = json.dumps({**route, "input": {"nats": source}, "output": output})
    return ["env", f"PYTHONPATH={obtain('mq-bridge')}", sys.executable, "-c", START_ROUTE, config]


def bridge_to_jsonl(into: JsonLines, stream: Stream) -> Command:
    into.empty()
    file = {"path": str(into.folder / "data.jsonl"), "format": "json", "fsync": "batch"}
    return bridge(into.lab, stream, {"file": file}, batch_size=10_000)


def bridge_to_parquet(into: Parquet, stream: Stream) -> Command:
    store = {"url": into.empty()["url"], "format": "parquet", "compression": "zstd"}
    buffer = {"buffer": {"max_messages": 10_000, "max_delay_ms": 200}}
    output = {"middlewares": [buffer], "object_store": {**store, "fsync": "batch"}}
    return bridge(into.lab, stream, output, batch_size=10_000, concurrency=128)


def bridge_to_orders(into: Orders, stream: Stream) -> Command:
    into.empty()
    table = {"url": postgres_url(into.lab), "table": into.NAME, "columns": "auto", "key": "id"}
    return bridge(into.lab, stream, {"sqlx": table}, batch_size=1000)


def ingestr(into: Destination, stream: Stream, url: str, table: str) -> Command:
    lab, drivers = into.lab, into.lab.folder()
    (drivers / "duckdb.toml").write_text(MANIFEST.format(obtain("duckdb", INGESTRS_DUCKDB)))
    source, flags = f"{lab.nats_url}?subject={stream.subject}&batch_size=10000", []
    if not into.is_finite:
        # Made ahead, with room for two flushes.
        consumer = {"durable_name": CONSUMER, "filter_subject": stream.subject}
        consumer |= {"ack_policy": "explicit", "ack_wait": 300 * 10**9, "max_ack_pending": 100_000}
        request = {"stream_name": stream.name, "config": consumer}
        lab.nats().api(f"CONSUMER.DURABLE.CREATE.{stream.name}.{CONSUMER}", request)
        source += f"&consumer={CONSUMER}&batch_timeout=0.5"
        flags = ["--stream", "--flush-interval", "1s", "--flush-records", "50000"]
    return [
        *["env", "INGESTR_DISABLE_TELEMETRY=true", f"ADBC_DRIVER_PATH={drivers}"],
        *[obtain("ingestr"), "ingest", "--source-uri", source, "--source-table", stream.name],
        *["--dest-uri", url, "--dest-table", table, "--yes", "--progress", "log", *flags],
    ]


def ingestr_to_table(into: Ingest, stream: Stream) -> Command:
    return ingestr(into, stream, into.empty()["url"], "dest.events")


def ingestr_to_iceberg(into: Iceberg, stream: Stream) -> Command:
    """It appends, as the archive does. Its merge writes deletes that pyiceberg cannot count."""
    into.empty()
    url = f"iceberg+sqlite://{into.folder}/catalog.db?warehouse_path={into.folder}/warehouse"
    return [*ingestr(into, stream, url, "shop.orders"), "--incremental-strategy", "append"]


def peer(count: int) -> Rival:
    """nats-sinks, with the config that nats-sink gets."""
    return Rival("nats-sinks", lambda into, stream: into.command(into.lab.peer, stream), count)


def untransformed(into: Destination, stream: Stream) -> Command:
    return into.lab.run_command(into.lab.ours, stream, {"sink": into.empty()})


UNTRANSFORMED = Rival("nats-sink without them", untransformed)
BRIDGE_TO_JSONL = Rival("mq-bridge", bridge_to_jsonl)
BRIDGE_TO_PARQUET = Rival("mq-bridge", bridge_to_parquet)
BRIDGE_TO_ORDERS = Rival("mq-bridge", bridge_to_orders)
INGESTR_TO_TABLE = Rival("ingestr", ingestr_to_table)
INGESTR_TO_ICEBERG = Rival("ingestr", ingestr_to_iceberg)
