"""Where the processors' time goes during a turn."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import sysconf
from pathlib import Path
from typing import Self

import drain


@dataclass(frozen=True)
class Usage:
    """Seconds so far: of some programs, of the kernel on their behalf, and of the machine."""

    own: float
    own_in_kernel: float
    busy: float
    idle: float

    @classmethod
    def now(cls, pids: Sequence[int]) -> Self:
        tick = 1 / sysconf("SC_CLK_TCK")
        machine = Path("/proc/stat").read_text().split(maxsplit=8)[1:8]
        user, nice, system, idle, waiting, interrupts, soft = map(int, machine)
        states = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids]
        return cls(
            own=sum(map(drain.cpu_seconds, pids)),
            own_in_kernel=sum(int(state[12]) for state in states) * tick,
            busy=(user + nice + system + interrupts + soft) * tick,
            idle=(idle + waiting) * tick,
        )

    def since(self, start: Self, messages: int) -> dict[str, float]:
        own, busy, idle = self.own - start.own, self.busy - start.busy, self.idle - start.idle
        return {
            "cpu_us": own * 1e6 / messages,
            "kernel_us": (self.own_in_kernel - start.own_in_kernel) * 1e6 / messages,
            "others_us": max(busy - own, 0) * 1e6 / messages,
            "idle_percent": 100 * idle / (busy + idle or 1),
        }
