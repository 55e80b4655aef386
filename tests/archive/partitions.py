"""Reads the archives that crates/nats-sink/tests/archive/partitions.rs made, as the docs say to."""

import datetime
import sys
from collections import Counter

import duckdb
import pyarrow
import pyarrow.dataset

ROOT = sys.argv[2]
DEVICES = ["d7", "D7", "../a b/é%41", "", None, "null", "007"]
DATABASE = duckdb.connect(config={"autoinstall_known_extensions": False})


def query(columns, rest=""):
    source = f"read_parquet('{ROOT}/**/*.parquet', union_by_name = true)"
    return DATABASE.execute(f"select {columns} from {source} {rest}").fetchall()


def rows_of(table, *names):
    return list(zip(*(table[name].to_pylist() for name in names), strict=True))


def check_readings(count):
    expected = Counter(
        (number, DEVICES[(number + at) % 7], f"2026-01-{30 + (number + at) % 2}", number * 10 + at)
        for number in range(count)
        for at in range(number % 4)
    )
    assert Counter(query("id, device, taken_at_day::varchar, value")) == expected
    dataset = pyarrow.dataset.dataset(ROOT, partitioning="hive")
    found = rows_of(dataset.to_table(), "id", "device", "taken_at_day", "value")
    assert Counter(found) == expected
    assert query("count(coalesce(*columns('extra_')))") == [(expected.total(),)]
    assert "stream_sequence" not in dataset.schema.names


def check_orders():
    due = datetime.date(2026, 1, 31)
    expected = [(number, number % 2, due, "a/b") for number in range(1, 7)]
    assert query("id, shop, due, tag", "order by id") == expected
    assert query("count(*)", "where shop = 1 and stream_sequence_bucket = 0") == [(3,)]
    types = pyarrow.schema([("shop", pyarrow.int64()), ("due", pyarrow.date32())])
    for partitioning in [None, pyarrow.dataset.partitioning(types, flavor="hive")]:
        dataset = pyarrow.dataset.dataset(ROOT, partitioning=partitioning)
        assert sorted(rows_of(dataset.to_table(), "id", "shop", "due", "tag")) == expected
    # By its statistics alone, one of the two files cannot hold the first order.
    for column in ["id", "stream_sequence"]:
        is_first = pyarrow.dataset.field(column) == 1
        groups = [len(file.split_by_row_group(is_first)) for file in dataset.get_fragments()]
        assert sorted(groups) == [0, 1], groups


if sys.argv[1] == "readings":
    check_readings(int(sys.argv[3]))
else:
    check_orders()
