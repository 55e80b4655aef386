"""The destinations: each gives its sink's config, and reads back what it holds."""

import csv
import json
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pymysql

from cluster.servers import expect
from harness.processes import HOST, Children
from harness.verdicts import Abort

sys.path.append(str(Path(__file__).resolve().parents[2] / "conformance"))
from kit import mariadbd

Row = tuple[int, Any]  # a stream sequence and its payload

USER, PASSWORD, TABLE = "sink", "dummy-value", "events"
QUERY = f"SELECT STREAM_SEQUENCE, PAYLOAD_JSON FROM {TABLE}"


class Store:
    sink: dict[str, Any]

    async def open(self) -> None:
        pass

    async def close(self) -> None:
        pass

    async def rows(self) -> list[Row]:
        raise NotImplementedError


class Folder(Store):
    """One whose files hold a JSON record on each line."""

    def __init__(self, path: Path, pattern: str, sink: dict[str, Any]) -> None:
        self.path, self.pattern, self.sink = path, pattern, sink

    async def rows(self) -> list[Row]:
        files = self.path.rglob(self.pattern)
        records = (json.loads(line) for file in files for line in file.read_bytes().splitlines())
        return [(record["stream_sequence"], record["payload"]) for record in records]


def files(path: Path) -> Folder:
    return Folder(path, "*.json", {"type": "file", "directory": str(path)})


def archive(path: Path) -> Folder:
    layout = {"format": "jsonl", "compression": "none", "max_age_seconds": 1}
    return Folder(path, "*.jsonl", {"type": "archive", "url": path.as_uri(), **layout})


class Database(Store):
    kind: str
    database: str
    ready_line: bytes
    crash_signal: int
    owner: int | None = None
    argv: list[str]

    def __init__(self, program: str, children: Children, port: Callable[[], int]) -> None:
        self.program, self.children, self.port = Path(program), children, port()
        self.folder = children.root / self.kind
        self.process = None
        self.login = {"host": HOST, "port": self.port, "user": USER, "password": PASSWORD}
        self.login["database"] = self.database
        self.sink = {"type": self.kind, "table": TABLE, "auto_create": True, **self.login}

    async def run(self, *argv: object) -> None:
        process = self.children.spawn([str(part) for part in argv], self.kind, self.owner)
        await expect(f"{argv[0]} to end", lambda: process.status is not None)
        if process.status:
            raise Abort(f"{argv[0]} failed: {process.last_line()}")

    async def start(self) -> None:
        self.process = process = self.children.spawn(self.argv, self.kind, self.owner)

        def is_ready() -> bool:
            if process.status is not None:
                raise Abort(f"{self.kind} did not start: {process.last_line()}")
            return self.ready_line in process.log.read_bytes()

        await expect(f"{self.kind} to start", is_ready)

    async def close(self) -> None:
        """It ends as in a crash, and must recover from its log."""
        if process := self.process:
            process.signal(self.crash_signal)
            await expect(f"{self.kind} to stop", lambda: process.status is not None)


class Postgres(Database):
    kind = database = "postgres"
    ready_line = b"ready to accept connections"
    crash_signal = signal.SIGQUIT  # SIGKILL would leave its children running
    owner = 65534 if os.geteuid() == 0 else None  # it refuses to run as root

    async def open(self) -> None:
        self.folder.mkdir()
        if self.owner:
            self.children.root.chmod(0o711)
            os.chown(self.folder, self.owner, -1)
        options = ["-U", USER, "-A", "trust", "-N", "-E", "UTF8", "--no-locale"]
        await self.run(self.program.with_name("initdb"), "-D", self.folder, *options)
        self.argv = [str(self.program), "-D", str(self.folder), "-h", HOST, "-p", str(self.port)]
        self.argv += ["--unix_socket_directories=", "--shared_buffers=16MB"]
        await self.start()

    async def select(self, query: str) -> list[list[str]]:
        """Single-user mode needs no client library. The server stays down."""
        await self.close()
        dump = self.folder / "dump"
        script = 'echo "$1" | "$0" --single -D "$2" --exit_on_error=on postgres'
        copy = f"COPY ({' '.join(query.split())}) TO '{dump}' CSV"
        await self.run("sh", "-c", script, self.program, copy, self.folder)
        with dump.open(newline="") as lines:
            return list(csv.reader(lines))

    async def rows(self) -> list[Row]:
        rows = await self.select(QUERY)
        return [(int(sequence), json.loads(payload)) for sequence, payload in rows]


class MariaDb(Database):
    kind, database = "mysql", "chaos"
    ready_line = b"ready for connections"
    crash_signal = signal.SIGKILL

    async def open(self) -> None:
        common = mariadbd.storage_options(self.folder, self.children.root)
        await self.run(mariadbd.installer(self.program), *common, "--skip-test-db")
        setup = self.folder / "setup.sql"
        setup.write_text(
            f"CREATE DATABASE IF NOT EXISTS {self.database};\n"
            f"GRANT ALL ON *.* TO {USER}@'{HOST}' IDENTIFIED BY '{PASSWORD}';\n"
        )
        serving = mariadbd.server_options(HOST, self.port, self.folder / "s", setup)
        self.argv = [str(self.program), *common, *serving]
        await self.start()

    async def rows(self) -> list[Row]:
        with pymysql.connect(**self.login) as connection, connection.cursor() as cursor:
            cursor.execute(QUERY)
            return [(sequence, json.loads(payload)) for sequence, payload in cursor]
