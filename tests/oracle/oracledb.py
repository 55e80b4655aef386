"""Stands in for python-oracledb under nats-sinks: records each call, and stores nothing.

RECORD_TO names the file that gets one JSON object for each call. ROWS_FROM, if set, names a
JSON file with the rows that every query returns.
"""

import json
import os
from pathlib import Path


def record(**call):
    with open(os.environ["RECORD_TO"], "a") as file:
        file.write(json.dumps(call) + "\n")


class Closable:
    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def close(self, *_, **__):
        pass


class Cursor(Closable):
    rowcount = 0

    def execute(self, sql, binds=None):
        self.sql = sql
        record(sql=sql, binds=[binds] if binds else [])

    def executemany(self, sql, binds):
        self.rowcount = len(binds)
        record(sql=sql, binds=binds)

    def fetchall(self):
        """Of each row, as many values as the query has aliases."""
        rows = json.loads(Path(os.environ["ROWS_FROM"]).read_text())
        return [row[: self.sql.count(" as ")] for row in rows]


class Connection(Closable):
    def cursor(self):
        return Cursor()

    def commit(self):
        record(sql="commit", binds=[])

    def rollback(self):
        record(sql="rollback", binds=[])


class Pool(Closable):
    def acquire(self):
        return Connection()


def create_pool(**_):
    return Pool()
