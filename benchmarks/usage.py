"""What a process, and the machine, have used so far."""

import os
import time
from contextlib import suppress
from pathlib import Path


def cpu_seconds(pid: int) -> float:
    """Of all its threads, by the clock of clock_getcpuclockid."""
    return time.clock_gettime((~pid << 3) | 2)


def status_field(pid: int, name: str) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{name}:")[1].split()[0])


def peak_rss_mib(pid: int) -> float:
    return status_field(pid, "VmHWM") / 1024


def machine_seconds() -> tuple[float, float]:
    """The time that the cores have been busy, and idle."""
    ticks = Path("/proc/stat").read_text().split(maxsplit=8)[1:8]
    user, nice, system, idle, waiting, interrupts, soft = (
        int(count) / os.sysconf("SC_CLK_TCK") for count in ticks
    )
    return user + nice + system + interrupts + soft, idle + waiting


def find_in_group(leader: int, executable: str | Path) -> int:
    """The process that runs `executable` in the leader's group, or else the leader."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # It has just ended.
            if os.getpgid(int(process.name)) == leader and (process / "exe").samefile(executable):
                return int(process.name)
    return leader
