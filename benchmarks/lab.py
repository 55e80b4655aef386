"""The servers of a benchmark run, and the clock on a drain."""

import importlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from datetime import datetime
from functools import cached_property
from pathlib import Path
from types import ModuleType

import drain
from kit import servers
from kit.processes import Background, background, last_words, run_once
from kit.report import Skip, require
from kit.servers import DATABASE_PASSWORD, DATABASE_USER, HOST, free_port
from usage import Usage

ROOT = Path(__file__).resolve().parent.parent
CONSUMER = "bench"
TIMEOUT_SECONDS = 600
POLL_SECONDS = 0.05
PYTHON_DUCKDB = "2.0.1"
NOBODY = 65534

Sample = dict[str, float]
Command = Sequence[str | Path]


def obtain(*tool: str) -> Path:
    found = subprocess.run([ROOT / "scripts/obtain", *tool], stdout=subprocess.PIPE, text=True)
    if found.returncode == 3:
        raise Skip(f"this system has no source for {tool[0]}")
    found.check_returncode()
    return Path(found.stdout.strip())


def epoch_seconds(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


class Lab:
    """Starts each server when it is first needed. `stack` stops them all."""

    def __init__(self, stack: ExitStack, scratch: Path, bin_dir: Path, server: Path) -> None:
        self.stack, self.scratch = stack, scratch
        self.ours, self.ceiling = bin_dir / "nats-sink", bin_dir / "bench-ceiling"
        self.peer = Path(sys.executable).with_name("nats-sink")
        self.env = {"DATABASE_PASSWORD": DATABASE_PASSWORD}
        self.folders_made = 0
        self.streams: set[str] = set()
        self.nats_port = stack.enter_context(servers.nats_server(server, self.folder()))

    def folder(self) -> Path:
        self.folders_made += 1
        path = self.scratch / str(self.folders_made)
        path.mkdir()
        return path

    def nats(self) -> drain.Nats:
        """A new connection, because the server drops one that lies idle."""
        return drain.Nats(f"nats://{HOST}:{self.nats_port}")

    def stream(self, count: int, size: int) -> str:
        name = f"S{count}x{size}"
        if name not in self.streams:
            drain.fill(self.nats(), name, f"{name}.*", count, size)
            self.streams.add(name)
        return name

    def source(self, stream: str, port: int | None = None) -> dict:
        url = f"nats://{HOST}:{port or self.nats_port}"
        return {"url": url, "stream": stream, "consumer": CONSUMER, "subject": f"{stream}.*"}

    def save(self, config: dict) -> Path:
        path = self.folder() / "config.json"
        path.write_text(json.dumps(config))
        return path

    def call(self, *command: str | Path | int) -> str:
        done = run_once([str(word) for word in command], self.scratch, self.env, TIMEOUT_SECONDS)
        require(done.returncode == 0, f"{command[0]} failed: {last_words(done.stderr)}")
        return done.stdout

    def serve(self, kind: str, *arguments: int) -> int:
        """Starts one of bench-ceiling's servers, and returns its port."""
        port = free_port()
        command = [self.ceiling, kind, str(port), *map(str, arguments)]
        server = self.stack.enter_context(background(command, self.folder()))
        listening = f":{port:04X} 00000000:0000 0A"
        server.wait_for(lambda: listening in Path("/proc/net/tcp").read_text(), "its port", 15)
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
    def postgres(self) -> tuple[int, list[str | Path]]:
        """Its port, and the command of its client."""
        program, folder, port = obtain("postgres"), self.folder(), free_port()
        owner = []
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            os.chown(folder, NOBODY, NOBODY)
            owner = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        data = ["-D", folder / "data"]
        self.call(*owner, program.with_name("initdb"), *data, "-U", DATABASE_USER, "-NEUTF8")
        address = ["-h", HOST, "-p", str(port)]
        command = [*owner, program, *data, *address, "--unix_socket_directories="]
        server = self.stack.enter_context(background(command, folder))
        self.stack.callback(server.interrupt)
        server.wait_for(lambda: "ready to accept" in server.log.read_text(), "its port", 30)
        client = [program.with_name("psql"), "-qAtX", "-vON_ERROR_STOP=1", *address]
        return port, [*client, "-U", DATABASE_USER, "-d", "postgres"]

    @cached_property
    def clickhouse(self) -> tuple[int, int]:
        """The port and the process of ClickHouse's engine, behind the tests' HTTP front."""
        port, folder, env = free_port(), self.folder(), {"PYTHONPATH": str(obtain("chdb"))}
        command = [sys.executable, ROOT / "tests/clickhouse/front.py", folder, str(port)]
        server = self.stack.enter_context(background(command, folder, env))
        server.wait_for(lambda: "listening" in server.log.read_text(), "its port", 60)
        return port, server.process.pid

    @cached_property
    def duckdb(self) -> ModuleType:
        sys.path.append(str(obtain("python-duckdb", PYTHON_DUCKDB)))
        return importlib.import_module("duckdb")

    def start(self, stack: ExitStack, command: Command) -> Background:
        return stack.enter_context(background(command, self.folder(), self.env))

    def await_consumer(self, stream: str, program: Background) -> None:
        config = {"nats": self.source(stream)}
        drain.await_consumer(self.nats(), config, program.process, TIMEOUT_SECONDS)

    def time_drain(self, stream: str, count: int, *commands: Command) -> Sample:
        """From the consumer's creation to its last ACK, both by the server's clock."""
        nats, path = self.nats(), f"{stream}.{CONSUMER}"
        os.sync()
        with ExitStack() as stack:
            stack.callback(nats.api, f"CONSUMER.DELETE.{path}")
            programs = [self.start(stack, command) for command in commands]
            first, deadline = programs[0], time.monotonic() + TIMEOUT_SECONDS
            at_start = None
            while True:
                info = nats.api(f"CONSUMER.INFO.{path}")
                if first.process.poll() is not None or time.monotonic() > deadline:
                    raise first.failure("did not drain the stream")
                usage = Usage.now([program.process.pid for program in programs])
                if "error" in info:
                    time.sleep(drain.POLL_SECONDS)
                    continue
                at_start = at_start or usage
                if info["ack_floor"]["stream_seq"] == count:
                    break
                time.sleep(POLL_SECONDS)
            ended = epoch_seconds(info["ack_floor"]["last_active"])
            return {
                "rate": count / (ended - epoch_seconds(info["created"])),
                **usage.since(at_start, count),
                "rss_mib": drain.peak_rss_mib(first.process.pid),
                "redelivered": info["delivered"]["consumer_seq"] - count,
            }

    def time_process(self, count: int, command: Command) -> Sample:
        """From the start of a program to its exit."""
        os.sync()
        with ExitStack() as stack:
            started, sample = time.perf_counter(), {}
            at_start, program = Usage.now([]), self.start(stack, command)
            while program.process.poll() is None:
                with suppress(OSError, IndexError):  # It has just ended.
                    sample |= Usage.now([program.process.pid]).since(at_start, count)
                    sample["rss_mib"] = drain.peak_rss_mib(program.process.pid)
                time.sleep(POLL_SECONDS / 2)
            if program.process.returncode != 0:
                raise program.failure("failed")
            return {"rate": count / (time.perf_counter() - started), **sample}
