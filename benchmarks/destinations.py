"""Each destination: how to empty it, how to count what it holds, and its ceiling.

A ceiling writes again what the run before it stored, so it moves the same bytes.
"""

import shutil
import sqlite3
import time
import urllib.request
from abc import ABC, abstractmethod
from contextlib import closing
from pathlib import Path

import boto3
import pymysql
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials

from kit.processes import ACCESS_KEY, SECRET_KEY
from kit.report import require
from kit.servers import DATABASE_PASSWORD, DATABASE_USER, HOST
from lab import CONSUMER, Lab

BATCH = 100
ACCOUNT = {"host": HOST, "user": DATABASE_USER, "password_env": "DATABASE_PASSWORD"}
TABLE = {"table": "events", "auto_create": True}
COUNT_ROWS = "SELECT count(DISTINCT stream_sequence) FROM events"
ORDER_TYPES = {
    "id": "text",
    "customer": "text",
    "status": "text",
    "amount": "float",
    "express": "boolean",
    "created_at": "timestamp",
    "items": "json",
    "note": "text",
}
# The settings for a table with a row for each order, and no event columns.
UPSERTS = {
    "event_columns": [],
    "fields": [{"name": key, "from": f"$.{key}", "type": to} for key, to in ORDER_TYPES.items()],
    "upsert_key": ["id"],
}


def batches(rows: list) -> list[list]:
    return [rows[first : first + BATCH] for first in range(0, len(rows), BATCH)]


class Destination(ABC):
    def __init__(self, lab: Lab, **settings: object) -> None:
        self.lab, self.settings = lab, settings

    @abstractmethod
    def empty(self) -> dict:
        """Makes an empty place, and returns the sink's config for it."""

    @abstractmethod
    def count(self) -> int:
        """The distinct messages in that place."""

    @abstractmethod
    def write_alone(self, count: int, size: int) -> float:
        """The ceiling, in seconds."""

    def expect(self, count: int) -> None:
        found = self.count()
        require(found == count, f"{found} of {count} messages were stored")


class Files(Destination):
    """Nothing is deleted before the end: ext4 makes files slowly after many were deleted."""

    def empty(self) -> dict:
        self.folder = self.lab.folder()
        return {"type": "file", "directory": str(self.folder), **self.settings}

    def files(self) -> list[Path]:
        return list(self.folder.rglob("[!.]*.json"))

    def count(self) -> int:
        return sum(path.stat().st_size > 0 for path in self.files())

    def write_alone(self, count: int, size: int) -> float:
        sample, mode = self.files()[0], "sync" if self.settings.get("fsync", True) else "nosync"
        self.empty()
        seconds = self.lab.call(self.lab.ceiling, "files", self.folder, sample, count, mode)
        self.expect(count)
        return float(seconds)


class Mysql(Destination):
    def __init__(self, lab: Lab, connections: int = 1, round_trip_ms: int = 0) -> None:
        super().__init__(lab)
        port = lab.mariadb_port
        self.port = lab.serve("delay", port, round_trip_ms) if round_trip_ms else port
        account = {"host": HOST, "port": port, "user": DATABASE_USER, "password": DATABASE_PASSWORD}
        client = pymysql.connect(**account, ssl_disabled=True, autocommit=True)
        self.client, self.connections = lab.stack.enter_context(client), connections

    def query(self, statement: str) -> list[tuple]:
        with self.client.cursor() as cursor:
            cursor.execute(statement)
            return list(cursor.fetchall())

    def empty(self) -> dict:
        for statement in ("DROP DATABASE IF EXISTS bench", "CREATE DATABASE bench", "USE bench"):
            self.query(statement)
        server = {"port": self.port, "database": "bench", "ssl_disabled": True}
        return {"type": "mysql", **ACCOUNT, **server, **TABLE}

    def count(self) -> int:
        return self.query(COUNT_ROWS)[0][0]

    def write_alone(self, count: int, size: int) -> float:
        login = f"{DATABASE_USER}:{DATABASE_PASSWORD}"
        seconds = self.lab.call(self.lab.ceiling, "mysql", self.port, login, self.connections)
        self.expect(count)
        return float(seconds)


class Table(Destination):
    def count_query(self) -> str:
        return "SELECT count(*) FROM events" if "upsert_key" in self.settings else COUNT_ROWS


class Postgres(Table):
    def query(self, statement: str) -> str:
        return self.lab.call(*self.lab.postgres[1], "-c", statement)

    def empty(self) -> dict:
        self.query("DROP TABLE IF EXISTS events, events_nats_stamps")
        server = {"port": self.lab.postgres[0], "database": "postgres", "ssl_mode": "disable"}
        return {"type": "postgres", **ACCOUNT, **server, **TABLE, **self.settings}

    def count(self) -> int:
        return int(self.query(self.count_query()))

    def write_alone(self, count: int, size: int) -> float:
        rows = self.query("COPY events TO STDOUT").splitlines(keepends=True)
        script = self.lab.scratch / "copy.sql"
        copies = (f"COPY events FROM STDIN;\n{''.join(part)}\\.\n" for part in batches(rows))
        script.write_text("".join(copies))
        self.query("TRUNCATE events")
        started = time.perf_counter()
        self.lab.call(*self.lab.postgres[1], "-f", script)
        seconds = time.perf_counter() - started
        self.expect(count)
        return seconds


class Sqlite(Table):
    def empty(self) -> dict:
        self.path = self.lab.folder() / "events.db"
        return {"type": "sqlite", "path": str(self.path), **TABLE, **self.settings}

    def count(self) -> int:
        with closing(sqlite3.connect(self.path)) as database:
            return database.execute(self.count_query()).fetchone()[0]

    def write_alone(self, count: int, size: int) -> float:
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
        self.expect(count)
        return seconds


def send(lab: Lab, port: int, requests: bytes, count: int, connections: int) -> float:
    path = lab.scratch / "requests"
    path.write_bytes(requests)
    return float(lab.call(lab.ceiling, "send", port, path, count, connections))


class Http(Destination):
    def __init__(self, lab: Lab, connections: int = 1, delay_ms: int = 0) -> None:
        super().__init__(lab)
        self.connections, self.port = connections, lab.serve("receive", delay_ms)
        self.url = f"http://{HOST}:{self.port}/events"

    def take(self) -> tuple[int, int, bytes]:
        """Since the last call: how many requests, how many keys, and the first request."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(self.url) as answer:
            requests, keys, first = answer.read().split(b" ", 2)
        return int(requests), int(keys), first

    def empty(self) -> dict:
        self.take()
        wide = {"max_concurrent_requests": self.connections} if self.connections > 1 else {}
        return {"type": "http", "url": self.url, "allow_http_for_local_testing": True, **wide}

    def count(self) -> int:
        _, keys, self.sample = self.take()
        return keys

    def write_alone(self, count: int, size: int) -> float:
        seconds = send(self.lab, self.port, self.sample, count, self.connections)
        require(self.take()[0] == count, "the receiver missed requests")
        return seconds


class S3(Destination):
    REGION = "us-east-1"
    CONNECTIONS = 32

    def __init__(self, lab: Lab) -> None:
        super().__init__(lab)
        self.host = f"{HOST}:{lab.minio_port}"
        session = boto3.Session(ACCESS_KEY, SECRET_KEY, region_name=self.REGION)
        direct = Config(proxies={})
        self.client = session.client("s3", endpoint_url=f"http://{self.host}", config=direct)

    def empty(self) -> dict:
        self.bucket = f"bench-{self.lab.folder().name}"
        self.client.create_bucket(Bucket=self.bucket)
        return {
            "type": "s3",
            "bucket": self.bucket,
            "endpoint_url": f"http://{self.host}",
            "allow_http_for_local_testing": True,
            "region_name": self.REGION,
            "credential_mode": "environment",
            "aws_access_key_id_env": "AWS_ACCESS_KEY_ID",
            "aws_secret_access_key_env": "AWS_SECRET_ACCESS_KEY",
        }

    def count(self) -> int:
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket)
        self.keys = [item["Key"] for page in pages for item in page.get("Contents", [])]
        return len(self.keys)

    def signed_put(self, key: str, body: bytes) -> bytes:
        path = f"/{self.bucket}/{urllib.request.quote(key)}"
        headers = {"Host": self.host, "Content-Length": str(len(body)), "If-None-Match": "*"}
        request = AWSRequest("PUT", f"http://{self.host}{path}", headers, body)
        S3SigV4Auth(Credentials(ACCESS_KEY, SECRET_KEY), "s3", self.REGION).add_auth(request)
        lines = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
        return f"PUT {path} HTTP/1.1\r\n{lines}\r\n".encode() + body

    def write_alone(self, count: int, size: int) -> float:
        body = self.client.get_object(Bucket=self.bucket, Key=self.keys[0])["Body"].read()
        self.empty()
        requests = b"".join(self.signed_put(key, body) for key in self.keys)
        seconds = send(self.lab, self.lab.minio_port, requests, count, self.CONNECTIONS)
        self.expect(count)
        return seconds


class Gathering(Destination):
    """Takes large commits, so that the NATS server is the ceiling."""

    def new_folder(self) -> Path:
        folder = self.lab.scratch / "gathered"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        return folder

    def write_alone(self, count: int, size: int) -> float:
        stream = self.lab.stream(count, size)
        pull = [self.lab.ceiling, "pull", str(self.lab.nats_port), stream, CONSUMER]
        return count / self.lab.time_drain(stream, count, pull)["rate"]


class Archive(Gathering):
    def empty(self) -> dict:
        self.folder = self.new_folder()
        return {"type": "archive", "url": self.folder.as_uri(), **self.settings}

    def count(self) -> int:
        files = f"{self.folder}/**/part-*"
        rows = f"read_json('{files}', columns = {{stream_sequence: 'BIGINT'}})"
        if self.settings["format"] == "parquet":
            rows = f"read_parquet('{files}')"
        with self.lab.duckdb.connect() as database:
            return database.sql(f"SELECT count(DISTINCT stream_sequence) FROM {rows}").fetchall()[
                0
            ][0]


class Clickhouse(Gathering):
    def query(self, statement: str) -> str:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(self.url, statement.encode()) as answer:
            return answer.read().decode()

    def empty(self) -> dict:
        self.url = f"http://{HOST}:{self.lab.clickhouse[0]}"
        self.query("DROP TABLE IF EXISTS events SYNC")
        return {"type": "clickhouse", "url": self.url, "allow_http": True, **TABLE}

    def count(self) -> int:
        rows = int(self.query("SELECT count() FROM events"))
        require(rows == int(self.query(COUNT_ROWS)), "a message was stored twice")
        # Merges would go on into the next turn.
        self.empty()
        return rows


class Duckdb(Gathering):
    def empty(self) -> dict:
        self.path = self.new_folder() / "bench.duckdb"
        return {"type": "duckdb", "path": str(self.path)}

    def count(self) -> int:
        with self.lab.duckdb.connect(self.path) as database:
            return database.sql("SELECT count(DISTINCT COLUMNS('_id$')) FROM events").fetchall()[0][
                0
            ]
