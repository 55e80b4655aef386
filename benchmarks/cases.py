"""What is measured: each case's destination, its usual load, and who else fills it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import rivals
from databases import (
    Clickhouse,
    Duckdb,
    IngestDuckdb,
    IngestPostgres,
    Mysql,
    Orders,
    Postgres,
    Sqlite,
)
from destinations import S3, Destination, Files, Http, Iceberg, JsonLines, Parquet, typed
from kit.keys import b64, encryption, key_bytes
from lab import Lab
from rivals import Rival, peer

SMALL, LARGE = 256, 64 << 10
MOST_BYTES = 256 << 20


@dataclass(frozen=True)
class Case:
    title: str
    destination: Callable[[Lab], Destination]
    count: int
    rival: Rival | None = None
    size: int = SMALL


def scaled(count: int, scale: float) -> int:
    """Whole batches, or nats-sinks waits for the last to fill."""
    return max(2, round(count * scale / 100)) * 100


def ingest(title: str, into: type[Destination], is_finite: bool) -> Case:
    title = f"`ingest{'' if is_finite else ' --stream'}` into {title}"
    return Case(title, partial(into, is_finite=is_finite), 200_000, rivals.INGESTR_TO_TABLE)


def large(title: str, into: Callable[[Lab], Destination]) -> Case:
    return Case(title, into, MOST_BYTES // LARGE, size=LARGE)


RIVALS = {
    "jsonl": Case("Synced JSON Lines", JsonLines, 200_000, rivals.BRIDGE_TO_JSONL),
    "parquet": Case("Typed Parquet", Parquet, 200_000, rivals.BRIDGE_TO_PARQUET),
    "upsert": Case("Upserts into PostgreSQL", Orders, 200_000, rivals.BRIDGE_TO_ORDERS),
    "ingest-duckdb": ingest("DuckDB", IngestDuckdb, is_finite=True),
    "ingest-duckdb-stream": ingest("DuckDB", IngestDuckdb, is_finite=False),
    "ingest-postgres": ingest("PostgreSQL", IngestPostgres, is_finite=True),
    "ingest-postgres-stream": ingest("PostgreSQL", IngestPostgres, is_finite=False),
    "iceberg": Case("An Iceberg table", Iceberg, 200_000, rivals.INGESTR_TO_ICEBERG),
    "mysql": Case("Events into MariaDB", Mysql, 30_000, peer(3000)),
}
SINKS = {
    "file": Case("`file`", Files, 10_000, peer(1000)),
    "spool": Case(
        "`spool`", partial(Files, type="spool", encryption=encryption("spool")), 10_000, peer(1000)
    ),
    "http": Case("`http`", Http, 30_000, peer(1000)),
    "s3": Case("`s3`", S3, 1000, peer(200)),
    "postgres": Case("`postgres`", Postgres, 30_000),
    "sqlite": Case("`sqlite`", Sqlite, 30_000),
    "duckdb": Case("`duckdb`", Duckdb, 30_000),
    "clickhouse": Case("`clickhouse`", Clickhouse, 30_000),
}
AT_64_KIB = {
    "http-64k": large("`http`", Http),
    "archive-64k": large("The archive, as JSON Lines", JsonLines),
    "field-64k": large("The same with one typed field", partial(JsonLines, fields=typed("amount"))),
    "custody-64k": large(
        "The same with custody", partial(JsonLines, sections={"custody": {"enabled": True}})
    ),
}
FILTER_AND_MASK = {
    "filter": '.status != "heartbeat"',
    "mask": [{"path": "$.customer", "with": "hash", "key_b64": b64(key_bytes("mask"))}],
}
TRANSFORMS = {
    "masked": Case(
        "JSON Lines, with a filter and a keyed hash",
        partial(JsonLines, sections={"transform": FILTER_AND_MASK}),
        200_000,
        rivals.UNTRANSFORMED,
    ),
}
CASES = RIVALS | SINKS | AT_64_KIB | TRANSFORMS
