"""The servers, streams and folders of a run, and the options that choose them."""

import argparse
import importlib
import json
import os
import platform
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from types import ModuleType

from isolation import ROOT, isolate, obtain
from kit import servers
from kit.processes import Background, Env, background, last_words, run_once
from kit.report import require
from kit.servers import DATABASE_PASSWORD, DATABASE_USER, HOST, free_port
from streams import Nats, Stream

CONSUMER = "bench"
TIMEOUT_SECONDS = 600
NATS_SERVER = "2.15"
PYTHON_DUCKDB = "2.0.1"
NOBODY = 65534

Command = Sequence[str | Path]


class Lab:
    """Starts each server when it is first needed. `stack` stops them all."""

    def __init__(self, stack: ExitStack, scratch: Path, bin_dir: Path, server: Path) -> None:
        self.stack, self.scratch = stack, scratch
        self.ours, self.ceiling = bin_dir / "nats-sink", bin_dir / "bench-ceiling"
        self.peer = Path(sys.executable).with_name("nats-sink")
        self.env = {"DATABASE_PASSWORD": DATABASE_PASSWORD}
        self.folders_made = 0
        self.streams: set[Stream] = set()
        home = self.folder()
        self.nats_port = stack.enter_context(servers.nats_server(server, home, "-P", home / "pid"))
        self.nats_url, self.nats_pid_file = f"nats://{HOST}:{self.nats_port}", home / "pid"

    def folder(self) -> Path:
        self.folders_made += 1
        path = self.scratch / str(self.folders_made)
        path.mkdir()
        return path

    def nats(self) -> Nats:
        """A new connection, because the server drops one that lies idle."""
        return Nats(self.nats_port)

    def stream(self, count: int, size: int) -> Stream:
        """All who ask for the same load share one stream."""
        stream = Stream(f"S{count}x{size}", count, size)
        if stream not in self.streams:
            self.nats().fill(stream)
            self.streams.add(stream)
        return stream

    def call(self, *command: str | Path | int) -> str:
        done = run_once([str(word) for word in command], self.scratch, self.env, TIMEOUT_SECONDS)
        require(done.returncode == 0, f"{command[0]} failed: {last_words(done.stderr)}")
        return done.stdout

    def start_server(self, command: Command, ready: str, env: Env = None) -> Background:
        """It is ready once it has printed `ready`."""
        server = self.stack.enter_context(background(command, self.folder(), env))
        server.wait_for(lambda: ready in server.log.read_text(), "its port", 120)
        return server

    @cached_property
    def receiver_port(self) -> int:
        port = free_port()
        server = background([self.ceiling, "receive", str(port)], self.folder())
        probe = b"GET / HTTP/1.0\r\n\r\n"
        self.stack.enter_context(server).wait_for(lambda: servers.answers(port, probe), "it", 15)
        return port

    @cached_property
    def mariadb_port(self) -> int:
        durable = ["--innodb-flush-log-at-trx-commit=1", "--innodb-log-file-size=256M"]
        roomy = ["--innodb-buffer-pool-size=512M", "--max-allowed-packet=64M"]
        server = servers.mariadb(obtain("mariadb"), self.folder(), *durable, *roomy)
        return self.stack.enter_context(server)

    @cached_property
    def minio_port(self) -> int:
        return self.stack.enter_context(servers.minio(obtain("minio"), self.folder()))

    @cached_property
    def postgres_port(self) -> int:
        program, folder, port = obtain("postgres"), self.folder(), free_port()
        owner = []
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            os.chown(folder, NOBODY, NOBODY)
            owner = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        data = ["-D", folder / "data"]
        self.call(*owner, program.with_name("initdb"), *data, "-U", DATABASE_USER, "-NEUTF8")
        address = ["-h", HOST, "-p", str(port), "--unix_socket_directories="]
        server = self.start_server([*owner, program, *data, *address], "ready to accept")
        self.stack.callback(server.interrupt)
        return port

    @cached_property
    def clickhouse_url(self) -> str:
        """ClickHouse's engine, behind the tests' HTTP front."""
        port = free_port()
        command = [sys.executable, ROOT / "tests/clickhouse/front.py", self.folder(), str(port)]
        self.start_server(command, "listening", {"PYTHONPATH": str(obtain("chdb"))})
        return f"http://{HOST}:{port}"

    @cached_property
    def catalog_url(self) -> str:
        """The tests' Iceberg REST front, over a catalog in SQLite."""
        command = [sys.executable, ROOT / "tests/iceberg/catalog.py", self.folder()]
        server = self.start_server(command, "serving ", {"PYTHONPATH": str(obtain("pyiceberg"))})
        return server.log.read_text().split()[-1]

    @cached_property
    def duckdb(self) -> ModuleType:
        sys.path.append(str(obtain("python-duckdb", PYTHON_DUCKDB)))
        return importlib.import_module("duckdb")

    def run_command(self, program: Path, stream: Stream, sections: dict) -> Command:
        source = {"url": self.nats_url, "stream": stream.name, "subject": stream.subject}
        path = self.folder() / "config.json"
        path.write_text(json.dumps({"nats": {**source, "consumer": CONSUMER}, **sections}))
        return [program, "run", path]

    def describe_machine(self) -> str:
        model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
        return (
            f"Measured on {len(os.sched_getaffinity(0))} cores "
            f"({model[1] if model else platform.machine()}) with {memory_gib:.0f} GiB, "
            f"Linux {platform.release().split('-')[0]}, "
            f"{self.call('df', '--output=fstype', self.scratch).split()[-1]} "
            f"and nats-server {self.nats().version}."
        )


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--scale", type=float, default=1, help="multiplies the number of messages")
    add("--bin-dir", type=Path, help="holds nats-sink and bench-ceiling; default: build them")
    add("--server", type=Path, help=f"the nats-server to use; default: version {NATS_SERVER}")
    add("--scratch", type=Path, default=Path("/var/tmp"), help="a folder on the disk to measure")
    add("--json", type=Path, help="write the results here, beside those that the file holds")
    add("--docs", action="store_true", help="put all the results into docs/performance.md")


def build() -> Path:
    subprocess.run(["cargo", "build", "--release", "--locked", "--bins"], cwd=ROOT, check=True)
    return ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release"


@contextmanager
def open_lab(options: argparse.Namespace) -> Iterator[Lab]:
    bin_dir = (options.bin_dir or build()).resolve()
    isolate()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped.
    server = (options.server or obtain("nats-server", NATS_SERVER)).resolve()
    with ExitStack() as stack:
        folder = tempfile.TemporaryDirectory(prefix="bench-", dir=options.scratch)
        scratch = Path(stack.enter_context(folder)).resolve()
        scratch.chmod(0o755)  # PostgreSQL may run as another user.
        yield Lab(stack, scratch, bin_dir, server)
