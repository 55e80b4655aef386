"""Other engines at the table shop.orders: they read it, and maintain it.

    engine.py PROPERTIES ACTION...

PROPERTIES is the JSON of pyiceberg's settings for the catalog, or names a `metadata` file. An
action is the name of a method of `Engine`, perhaps with `=ARGUMENT`. It prints the result of each.
"""

import json
import sys
import time
from collections.abc import Callable
from importlib.resources import files
from typing import Any

import boto3
import duckdb
import pyarrow.dataset
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.io.pyarrow import ArrowScan, _dataframe_to_data_files
from pyiceberg.table import StaticTable, Table
from pyiceberg.table.update import RemoveSnapshotRefUpdate

NAME = "shop.orders"


def until_committed(change: Callable[[], Any]) -> Any:
    for _ in range(50):
        try:
            return change()
        except CommitFailedException:
            time.sleep(0.05)
    return change()


def live_files(table: Table) -> set[str]:
    scans = (table.scan(snapshot_id=each.snapshot_id) for each in table.snapshots())
    return {task.file.file_path for scan in scans for task in scan.plan_files()}


class Engine:
    def __init__(self, properties: dict[str, str]) -> None:
        self.properties = properties

    @property
    def catalog(self) -> RestCatalog:
        return RestCatalog("tests", **self.properties)

    @property
    def table(self) -> Table:
        if "metadata" in self.properties:
            return StaticTable.from_metadata(self.properties["metadata"])
        return self.catalog.load_table(NAME)

    def count(self) -> int:
        return self.table.scan().count()

    def pyiceberg(self) -> list[int]:
        rows = self.table.scan(selected_fields=("stream_sequence",)).to_arrow()
        return sorted(rows["stream_sequence"].to_pylist())

    def duckdb(self) -> list[int]:
        return [row[0] for row in self.sql("SELECT stream_sequence FROM orders ORDER BY 1")]

    def pyarrow(self, folder: str) -> list[int]:
        """The plain files, without the table."""
        rows = pyarrow.dataset.dataset(folder, format="parquet").to_table(["stream_sequence"])
        return sorted(rows["stream_sequence"].to_pylist())

    def sql(self, query: str) -> list[tuple[Any, ...]]:
        database = duckdb.connect(config={"autoinstall_known_extensions": False})
        for name in ("avro", "httpfs", "iceberg"):
            folder = files(f"duckdb_extension_{name}") / "extensions" / f"v{duckdb.__version__}"
            database.sql(f"LOAD '{folder}/{name}.duckdb_extension'")
        location = self.table.metadata_location
        database.sql(f"CREATE VIEW orders AS FROM iceberg_scan('{location}')")
        return database.sql(query).fetchall()

    def rows(self, columns: str) -> list[list[Any]]:
        names = columns.split(",")
        rows = self.table.scan().to_arrow().sort_by("stream_sequence").select(names)
        return [[row[name] for name in names] for row in rows.to_pylist()]

    def where(self, condition: str) -> dict[str, int]:
        """How many files a query must read, and how many rows it finds."""
        scan = self.table.scan(condition)
        return {"files": len(list(scan.plan_files())), "rows": scan.to_arrow().num_rows}

    def shape(self) -> dict[str, Any]:
        table = self.table
        current = table.current_snapshot()
        assert current and current.summary
        return {
            "partitions": [f"{each.name}: {each.transform}" for each in table.spec().fields],
            "snapshots": len(table.snapshots()),
            "manifests": len(current.manifests(table.io)),
            "files": len(list(table.scan().plan_files())),
            "records": current.summary["total-records"],
        }

    def history(self) -> list[int]:
        """The rows of each snapshot, which shows that its files are all there."""
        table = self.table
        ordered = sorted(table.snapshots(), key=lambda each: each.sequence_number or 0)
        return [table.scan(snapshot_id=each.snapshot_id).count() for each in ordered]

    def compact(self) -> int:
        """Rewrites the files that it finds into one for each partition."""
        table = self.table
        scan = table.scan()
        tasks = list(scan.plan_files())
        rows = ArrowScan(table.metadata, table.io, table.schema(), scan.row_filter).to_table(tasks)
        written = list(_dataframe_to_data_files(table.metadata, rows, table.io))

        def swap() -> None:
            latest = self.table
            # Its own retry would take a worker's append for a conflict.
            latest.metadata.properties["commit.retry.num-retries"] = "0"
            with latest.transaction() as change, change.update_snapshot().overwrite() as rewrite:
                for task in tasks:
                    rewrite.delete_data_file(task.file)
                for file in written:
                    rewrite.append_data_file(file)

        until_committed(swap)
        return len(tasks)

    def expire(self) -> int:
        """Expires all but the current snapshot, and deletes the data files that only they had."""
        table = self.table
        before = live_files(table)
        old = {each.snapshot_id for each in table.snapshots()}
        old.discard(table.metadata.current_snapshot_id or 0)
        table.maintenance.expire_snapshots().by_ids(list(old)).commit()
        unused = before - live_files(self.table)
        for path in unused:
            table.io.delete(path)
        return len(unused)

    def tag(self) -> None:
        table = self.table
        current = table.metadata.current_snapshot_id or 0
        table.manage_snapshots().create_tag(current, "audit").commit()

    def roll_back(self) -> None:
        table = self.table
        oldest = min(table.snapshots(), key=lambda each: each.sequence_number or 0)
        table.manage_snapshots().set_current_snapshot(oldest.snapshot_id).commit()

    def replace(self) -> None:
        """Starts a new history, as `CREATE OR REPLACE TABLE` does."""
        row = self.table.scan(limit=1).to_arrow()
        self.catalog.commit_table(self.table, (), (RemoveSnapshotRefUpdate(ref_name="main"),))
        self.table.append(row)

    def set_property(self, setting: str) -> None:
        with self.table.transaction() as change:
            change.set_properties(dict([setting.split("=")]))

    def rename_column(self, names: str) -> None:
        self.table.update_schema().rename_column(*names.split(",")).commit()

    def drop_column(self, name: str) -> None:
        self.table.update_schema().delete_column(name).commit()

    def drop(self) -> None:
        self.catalog.drop_table(NAME)

    def create(self, column_type: str) -> None:
        """A table of the user's own, with one column."""
        self.catalog.create_namespace_if_not_exists("shop")
        self.catalog.create_table(NAME, pyarrow.schema({"id": column_type}))

    def append(self) -> None:
        self.table.append(pyarrow.table({"id": [1]}))

    def table_bucket(self, name: str) -> None:
        """Makes one for the catalog and a plain one for the archive, once SeaweedFS is up."""
        endpoint, region = self.properties["s3.endpoint"], self.properties["s3.region"]
        client = boto3.client("s3tables", endpoint_url=endpoint, region_name=region)
        store = boto3.client("s3", endpoint_url=endpoint, region_name=region)
        for _ in range(200):
            try:
                client.create_table_bucket(name=name)
                store.create_bucket(Bucket="archive")
                return
            except Exception as cause:
                print(cause, file=sys.stderr)
                time.sleep(0.2)
        sys.exit("SeaweedFS did not start")


if __name__ == "__main__":
    engine, results = Engine(json.loads(sys.argv[1])), {}
    for action in sys.argv[2:]:
        method, *arguments = action.split("=", 1)
        results[action if method in results else method] = getattr(engine, method)(*arguments)
    print(json.dumps(results, default=str))
