"""One program drains one stream, by the same clock whoever it is."""

import os
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass, field

from kit.processes import Background, background
from lab import Command, Lab
from streams import Nats, Stream, epoch_seconds
from usage import cpu_seconds, find_in_group, machine_seconds, peak_rss_mib

FIRST_POLL_SECONDS = 0.005
POLL_SECONDS = 0.03
STALL_SECONDS = 90
STOP_SECONDS = 30

Sample = dict[str, float]


@dataclass
class Turn:
    """The clock runs from the first delivery to the last ACK, or to the exit of a finite load."""

    lab: Lab
    stream: Stream
    command: Command
    is_finite: bool = False
    # A command that runs the program, such as a profiler.
    wrapper: Command = ()
    # The messages acknowledged and the program's CPU seconds, at each step of progress.
    marks: list[tuple[int, float]] = field(default_factory=list)
    cpu: float = 0
    rss_mib: float = 0

    def run(self) -> Sample:
        lab, nats = self.lab, self.lab.nats()
        server = int(lab.nats_pid_file.read_text())
        try:
            with background([*self.wrapper, *self.command], lab.folder(), lab.env) as program:
                began = self.await_delivery(nats, program)
                before = (cpu_seconds(server), *machine_seconds())
                worker = find_in_group(program.process.pid, self.command[0])
                ended = self.await_end(nats, program, worker)
                after = (cpu_seconds(server), *machine_seconds())
                self.stop(program, worker)
        finally:
            lab.nats().delete_consumers(self.stream.name)
        nats_cpu, busy, idle = (end - start for start, end in zip(before, after, strict=True))
        each_us = 1e6 / self.stream.count
        return {
            "rate": self.stream.count / (ended - began),
            "rss_mib": self.rss_mib,
            "cpu_us": self.cpu * each_us,
            "nats_us": nats_cpu * each_us,
            "others_us": max(0, busy - nats_cpu - self.cpu) * each_us,
            "idle_percent": 100 * idle / (busy + idle or 1),
        }

    def await_delivery(self, nats: Nats, program: Background) -> float:
        """The last time at which nothing was delivered, so that a late answer flatters nobody."""
        began, deadline = time.time(), time.monotonic() + STALL_SECONDS
        while program.process.poll() is None and time.monotonic() < deadline:
            asked = time.time()
            if any(each["delivered"]["consumer_seq"] for each in nats.consumers(self.stream.name)):
                return began
            began = asked
            time.sleep(FIRST_POLL_SECONDS)
        raise program.failure("fetched nothing")

    def await_end(self, nats: Nats, program: Background, worker: int) -> float:
        self.marks, moved = [(0, 0)], time.monotonic()
        while time.monotonic() < moved + STALL_SECONDS:
            floors = [each["ack_floor"] for each in nats.consumers(self.stream.name)]
            self.read_usage(worker)
            for floor in floors:
                if floor["stream_seq"] > self.marks[-1][0]:
                    self.marks.append((floor["stream_seq"], self.cpu))
                    moved = time.monotonic()
                if floor["stream_seq"] == self.stream.count and not self.is_finite:
                    return epoch_seconds(floor["last_active"])
            with suppress(subprocess.TimeoutExpired):
                if (status := program.process.wait(POLL_SECONDS)) == 0 and self.is_finite:
                    return time.time()
                raise program.failure(f"exited with {status} after {self.marks[-1][0]} ACKs")
        raise program.failure(f"stalled after {self.marks[-1][0]} ACKs")

    def read_usage(self, worker: int) -> None:
        with suppress(OSError, IndexError):  # It has just ended.
            self.rss_mib, self.cpu = peak_rss_mib(worker), cpu_seconds(worker)

    def stop(self, program: Background, worker: int) -> None:
        """Lets a profiler write its file, and counts the memory that closing takes."""
        if program.process.poll() is None:
            os.kill(worker, signal.SIGTERM)
        deadline = time.monotonic() + STOP_SECONDS
        while program.process.poll() is None:
            if time.monotonic() > deadline:
                raise program.failure("did not stop")
            with suppress(OSError, IndexError):
                self.rss_mib = peak_rss_mib(worker)
            time.sleep(FIRST_POLL_SECONDS)
