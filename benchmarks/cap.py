"""A memory cap that the kernel enforces, without swap: a cgroup of version 1 or 2."""

import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from kit.report import require
from lab import Command

CGROUPS = Path("/sys/fs/cgroup")
MIB = 1 << 20


@dataclass(frozen=True)
class Cap:
    folder: Path

    @property
    def wrapper(self) -> Command:
        """Runs the command that follows it under the cap, as the same process."""
        return ["sh", "-c", 'echo $$ > "$0" && exec "$@"', self.folder / "cgroup.procs"]

    def has_killed(self) -> bool:
        names = ("memory.oom_control", "memory.events")
        events = next(path for name in names if (path := self.folder / name).exists())
        return "oom_kill 0" not in events.read_text().splitlines()


def parent_cgroup() -> Path:
    """Our own. In version 2 it is the nearest above that lets its children have a limit."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    own = {names: path[1:] for _, names, path in (line.split(":", 2) for line in lines)}
    if "memory" in own:
        return CGROUPS / "memory" / own["memory"]
    for folder in (Path(own[""]), *Path(own[""]).parents):
        if "memory" in (CGROUPS / folder / "cgroup.subtree_control").read_text().split():
            return CGROUPS / folder
    raise OSError("no cgroup hands on the memory controller")


@contextmanager
def memory_cap(mib: int) -> Iterator[Cap]:
    folder, limit = Path(tempfile.mkdtemp(prefix="bench-", dir=parent_cgroup())), mib * MIB
    settings = {"memory.limit_in_bytes": limit, "memory.memsw.limit_in_bytes": limit}
    if (folder / "memory.max").exists():
        settings = {"memory.max": limit, "memory.swap.max": 0}
    try:
        for name, value in settings.items():
            (folder / name).write_text(str(value))
        yield Cap(folder)
    finally:
        # A killed child of the capped process may still be on its way out.
        while (folder / "cgroup.procs").read_text():
            time.sleep(0.01)
        folder.rmdir()


def prove_that_caps_kill() -> None:
    """A program lives while it stays below its cap, and is killed above it."""
    for taken_mib, status in {16: 0, 128: -signal.SIGKILL}.items():
        take = [sys.executable, "-c", f"b'x' * {taken_mib * MIB}"]
        try:
            with memory_cap(64) as cap:
                found = subprocess.run([*cap.wrapper, *take]).returncode, cap.has_killed()
        except OSError as error:
            raise SystemExit(
                f"No memory cap can be set: {error}. Run this as root, or in a cgroup that is "
                "yours, as under `systemd-run --user --scope`. The kernel must account for swap."
            ) from None
        require(found == (status, status != 0), f"{taken_mib} MiB under a cap of 64 gave {found}")
