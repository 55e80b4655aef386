"""Tables, filled by `run` or by `ingest`. A ceiling writes again the rows that nats-sink stored."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pymysql

from destinations import ORDER_TYPES, Destination, ask, typed
from isolation import obtain
from kit.report import require
from kit.servers import DATABASE_PASSWORD, DATABASE_USER, HOST
from lab import Command, Lab
from streams import Stream

# The rows in a transaction of a ceiling, as in crates/ceiling/src/mysql.rs.
BATCH = 2000
ACCOUNT = {"host": HOST, "user": DATABASE_USER, "password_env": "DATABASE_PASSWORD"}
TABLE = {"table": "events", "auto_create": True}
COUNT_EVENTS = "SELECT count(DISTINCT stream_sequence) FROM events"


def batches(rows: list) -> list[list]:
    return [rows[first : first + BATCH] for first in range(0, len(rows), BATCH)]


class Mysql(Destination):
    def query(self, *statements: str) -> tuple:
        account = {"host": HOST, "user": DATABASE_USER, "password": DATABASE_PASSWORD}
        client = pymysql.connect(**account, port=self.lab.mariadb_port, ssl_disabled=True)
        with client, client.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return cursor.fetchall()

    def empty(self) -> dict:
        self.query("DROP DATABASE IF EXISTS bench", "CREATE DATABASE bench")
        server = {"port": self.lab.mariadb_port, "database": "bench", "ssl_disabled": True}
        return {"type": "mysql", **ACCOUNT, **server, **TABLE}

    def count(self) -> int:
        return self.query("USE bench", COUNT_EVENTS)[0][0]

    def ceiling(self, stream: Stream) -> float:
        login = f"{DATABASE_USER}:{DATABASE_PASSWORD}"
        seconds = self.lab.call(self.lab.ceiling, "mysql", self.lab.mariadb_port, login)
        self.expect(stream.count)
        return stream.count / float(seconds)


def postgres_url(lab: Lab) -> str:
    login = f"{DATABASE_USER}:{DATABASE_PASSWORD}"
    return f"postgres://{login}@{HOST}:{lab.postgres_port}/postgres?sslmode=disable"


def psql(lab: Lab, *arguments: str | Path) -> str:
    client = [obtain("postgres").with_name("psql"), "-qAtX", "-vON_ERROR_STOP=1"]
    return lab.call(*client, postgres_url(lab), *arguments)


def empty_postgres(lab: Lab) -> None:
    """After the checkpoint, no turn pays for the one before."""
    anew = "DROP SCHEMA IF EXISTS dest, public CASCADE; CREATE SCHEMA public"
    psql(lab, "-c", anew, "-c", "CHECKPOINT")


class Postgres(Destination):
    NAME, COUNT = "events", COUNT_EVENTS

    def empty(self) -> dict:
        empty_postgres(self.lab)
        server = {"port": self.lab.postgres_port, "database": "postgres", "ssl_mode": "disable"}
        return {"type": "postgres", **ACCOUNT, **server, **TABLE, "table": self.NAME}

    def count(self) -> int:
        return int(psql(self.lab, "-c", self.COUNT))

    def ceiling(self, stream: Stream) -> float:
        rows = psql(self.lab, "-c", f"COPY {self.NAME} TO STDOUT").splitlines(keepends=True)
        script = self.lab.scratch / "copy.sql"
        copies = (f"COPY {self.NAME} FROM STDIN;\n{''.join(part)}\\.\n" for part in batches(rows))
        script.write_text("".join(copies))
        psql(self.lab, "-c", f"TRUNCATE {self.NAME}", "-c", "CHECKPOINT")
        started = time.perf_counter()
        psql(self.lab, "-f", script)
        seconds = time.perf_counter() - started
        self.expect(stream.count)
        return stream.count / seconds


class Orders(Postgres):
    """A business table that exists already, with a row for each order and no event columns."""

    NAME, COUNT = "orders", "SELECT count(*) FROM orders"
    CREATE = """CREATE TABLE orders (id text PRIMARY KEY, customer text, status text, amount float8,
        express bool, created_at timestamptz, items jsonb, note text)"""

    def empty(self) -> dict:
        sink = super().empty()
        psql(self.lab, "-c", self.CREATE)
        return {**sink, "event_columns": [], "fields": typed(*ORDER_TYPES), "upsert_key": ["id"]}


class Sqlite(Destination):
    def empty(self) -> dict:
        self.path = self.reuse_folder() / "events.db"
        return {"type": "sqlite", "path": str(self.path), **TABLE}

    def count(self) -> int:
        with closing(sqlite3.connect(self.path)) as database:
            return database.execute(COUNT_EVENTS).fetchone()[0]

    def ceiling(self, stream: Stream) -> float:
        with closing(sqlite3.connect(self.path)) as database:
            rows = database.execute("SELECT * FROM events").fetchall()
            schema = database.execute("SELECT sql FROM sqlite_master WHERE sql NOTNULL").fetchall()
        self.empty()
        insert = f"INSERT INTO events VALUES ({','.join('?' * len(rows[0]))})"
        with closing(sqlite3.connect(self.path)) as database:
            for (statement,) in [("PRAGMA journal_mode=WAL",), ("PRAGMA synchronous=2",), *schema]:
                database.execute(statement)
            started = time.perf_counter()
            for part in batches(rows):
                database.executemany(insert, part)
                database.commit()
            seconds = time.perf_counter() - started
        self.expect(stream.count)
        return stream.count / seconds


class Clickhouse(Destination):
    def query(self, statement: str) -> bytes:
        return ask(self.lab.clickhouse_url, statement.encode())

    def empty(self) -> dict:
        self.query("DROP TABLE IF EXISTS events SYNC")
        return {"type": "clickhouse", "url": self.lab.clickhouse_url, "allow_http": True, **TABLE}

    def count(self) -> int:
        rows = int(self.query("SELECT count() FROM events"))
        require(rows == int(self.query(COUNT_EVENTS)), "a message was stored twice")
        # Merges would go on into the next turn.
        self.empty()
        return rows


class Duckdb(Destination):
    def empty(self) -> dict:
        self.lab.env["DUCKDB_LIBRARY"] = str(obtain("duckdb"))
        self.path = self.reuse_folder() / "bench.duckdb"
        return {"type": "duckdb", "path": str(self.path), **TABLE}

    def query(self, statement: str) -> int:
        with self.lab.duckdb.connect(self.path) as database:
            return database.sql(statement).fetchall()[0][0]

    def count(self) -> int:
        return self.query(COUNT_EVENTS)


class Ingest(Destination):
    """The table dest.events, in the database whose `url` is returned by `empty`."""

    def __init__(self, lab: Lab, is_finite: bool) -> None:
        super().__init__(lab)
        self.is_finite = is_finite
        key = "nats_msg_id" if is_finite else "msg_id"
        self.count_query = f"SELECT count(DISTINCT {key}) FROM dest.events"

    def command(self, program: Path, stream: Stream) -> Command:
        source = ["--source-uri", self.lab.nats_url, "--source-table", stream.name]
        table = ["--dest-uri", self.empty()["url"], "--dest-table", "dest.events"]
        return [program, "ingest", *source, *table, *([] if self.is_finite else ["--stream"])]


class IngestDuckdb(Ingest):
    def empty(self) -> dict:
        self.file = Duckdb(self.lab)
        return {"url": f"duckdb://{self.file.empty()['path']}"}

    def count(self) -> int:
        return self.file.query(self.count_query)


class IngestPostgres(Ingest):
    def empty(self) -> dict:
        empty_postgres(self.lab)
        return {"url": postgres_url(self.lab)}

    def count(self) -> int:
        return int(psql(self.lab, "-c", self.count_query))
