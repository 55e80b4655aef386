"""Reads the archives that crates/nats-sink/tests/archive/readers.rs made, as the docs say to."""

import datetime
import decimal
import hashlib
import json
import sys
import uuid
from pathlib import Path

import duckdb
import pyarrow.dataset
import pyarrow.json

ROOT = Path(sys.argv[1])
BIG = 9007199254740993
TOTAL = decimal.Decimal("12345678901234567890.25")
REF = uuid.UUID("67e55044-10b1-426f-9247-bb680e5fe0c8")


def digest(value):
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return hashlib.sha256(text.encode()).hexdigest()


def check_with_duckdb(source, columns):
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.execute("set timezone = 'UTC'")
    rows = database.execute(
        f"""select stream, stream_sequence, subject, id, total::decimal(30, 2), tenant,
                   (payload::json->>'id')::bigint, headers::json->>'Tenant',
                   date = timestamp::timestamptz::date and hour::int = hour(timestamp::timestamptz),
                   payload::json->>'payload'
            from {source} order by stream_sequence"""
    ).fetchall()
    assert rows == [
        ("ORDERS", 1, "orders.a", BIG, TOTAL, "acme", BIG, "acme", True, None),
        ("ORDERS", 2, "orders.b", None, None, None, None, None, True, "\n\n4155551234"),
        ("ORDERS", 3, "orders.c", None, None, None, None, None, True, '{"a":1,"a":2}'),
    ], (source, rows)
    rows = database.execute(
        f'select {columns}, "Größen cm" from {source} order by stream_sequence'
    ).fetchall()
    assert rows == [(REF, [REF], b"\0\xff", [1, None]), (None,) * 4, (None,) * 4], (source, rows)


def read_with_pyarrow(name, kind):
    dataset = pyarrow.dataset.dataset(ROOT / name, format=kind, partitioning="hive")
    rows = dataset.to_table().sort_by("stream_sequence").to_pylist()
    assert [(row["stream_sequence"], row["id"]) for row in rows] == [(1, BIG), (2, None), (3, None)]
    assert all(row["date"] == str(row["timestamp"])[:10] for row in rows)
    return rows


for name, extension in [("none", "jsonl"), ("gzip", "jsonl.gz"), ("zstd", "jsonl.zst")]:
    check_with_duckdb(
        f"read_json('{ROOT}/jsonl-{name}/**/*.{extension}')",
        'ref::uuid, refs::uuid[], from_base64("blob")',
    )
    files = sorted(ROOT.glob(f"jsonl-{name}/**/*.{extension}"))
    rows = [row for file in files for row in pyarrow.json.read_json(file).to_pylist()]
    assert rows[1]["payload"]["payload"] == "\n\n4155551234"
    if name != "zstd":
        read_with_pyarrow(f"jsonl-{name}", "json")

check_with_duckdb(f"'{ROOT}/parquet-zstd/**/*.parquet'", 'ref, refs, "blob"')
rows = read_with_pyarrow("parquet-zstd", "parquet")
assert [rows[0][name] for name in ("total", "ratio", "paid", "at", "due", "tags")] == [
    TOTAL,
    0.5,
    True,
    datetime.datetime(2026, 1, 2, 3, 4, 5, 6, datetime.UTC),
    datetime.date(2026, 2, 1),
    '["é"]',
]
assert [rows[0][name] for name in ("ref", "refs", "blob", "Größen cm")] == [
    REF,
    [REF],
    b"\0\xff",
    [1, None],
]

# The custody hashes can be recomputed from a row alone.
for row in rows:
    custody, metadata = json.loads(row["custody"]), json.loads(row["metadata"])
    del metadata["timestamps"]["stored_at"], metadata["timestamps"]["stored_at_epoch_ns"]
    ages = metadata["freshness"]
    ages["event_age_at_store_seconds"] = ages["event_age_at_receive_seconds"]
    payload = json.loads(row["payload"])
    # JSON is hashed as JSON, also where it is stored as text for the sake of its white space.
    hashed = json.loads(payload["payload"]) if row["subject"] == "orders.b" else payload
    assert custody["payload_hash"] == digest(hashed)
    assert custody["metadata_hash"] == digest(metadata)
