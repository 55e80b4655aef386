"""Child processes, waiting, and free ports."""

import asyncio
import contextlib
import inspect
import os
import random
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from harness.verdicts import Abort

HOST = "127.0.0.1"


class Process:
    """A child in its own process group, with its output appended to a log file."""

    def __init__(self, argv: list[str], log: Path, user: int | None = None) -> None:
        # NATS_* variables override the config, and could aim the worker at a real server.
        env = {k: v for k, v in os.environ.items() if not k.startswith("NATS_")}
        self.log = log
        with log.open("ab") as output:
            self.child = subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=log.parent,
                env=env,
                start_new_session=True,
                user=user,
            )

    @property
    def status(self) -> int | None:
        return self.child.poll()

    def signal(self, number: int) -> None:
        if self.status is None:
            os.killpg(self.child.pid, number)

    def kill(self) -> None:
        self.signal(signal.SIGKILL)
        self.child.wait()

    def last_line(self) -> str:
        return self.log.read_text(errors="replace").strip().rpartition("\n")[2]


class Children:
    """Every process of one case, each with a numbered log in `root`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.started: list[Process] = []

    def spawn(self, argv: list[str], name: str, user: int | None = None) -> Process:
        log = self.root / f"{name}-{len(self.started)}.log"
        self.started.append(Process(argv, log, user))
        return self.started[-1]

    def kill(self) -> None:
        for child in reversed(self.started):
            child.kill()


async def until(condition: Callable[[], Any], seconds: float, every: float = 0.02) -> bool:
    """Poll a plain or async condition; False if it is still not met after `seconds`."""
    deadline = time.monotonic() + seconds
    while True:
        met = condition()
        if await met if inspect.isawaitable(met) else met:
            return True
        if time.monotonic() >= deadline:
            return False
        await asyncio.sleep(every)


class Ports:
    """Hands out loopback ports that are free and not promised to another running case."""

    def __init__(self, allowed: range | None) -> None:
        self.allowed = allowed
        self.taken: set[int] = set()

    @contextlib.contextmanager
    def lease(self) -> Iterator[int]:
        port = self._find()
        self.taken.add(port)
        try:
            yield port
        finally:
            self.taken.remove(port)

    def _find(self) -> int:
        candidates = random.sample(self.allowed, len(self.allowed)) if self.allowed else [0] * 20
        for candidate in candidates:
            with socket.socket() as probe, contextlib.suppress(OSError):
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind((HOST, candidate))
                if (port := probe.getsockname()[1]) not in self.taken:
                    return port
        raise Abort("no free port")
