"""The time from each publish to its ACK, as a subscriber sees it, while messages trickle in."""

import time
from concurrent.futures import ThreadPoolExecutor

from cases import SMALL
from destinations import Destination
from kit.processes import background
from lab import Command
from streams import Nats, Stream
from turn import Sample

RATE = 100
# A run's first ACK waits on purpose, so the first messages are not timed.
WARM_UP = 50
STREAM = Stream("TRICKLE", 0, SMALL)


def watch_acks(watcher: Nats, count: int) -> list[float]:
    """When each message was acknowledged. The ACK of a later one counts for it too."""
    times: list[float] = []
    while len(times) < count:
        subject, verdict = watcher.receive()
        tokens = subject.split(".")
        # The longer form of the subject begins with a domain and an account.
        stream, _, _, sequence, *_ = tokens[2:] if len(tokens) == 9 else tokens[4:]
        if stream == STREAM.name and verdict in (b"", b"+ACK"):
            times += [time.perf_counter()] * (int(sequence) - len(times))
    return times


def measure(into: Destination, command: Command, timed: int) -> Sample:
    lab, count, sent = into.lab, WARM_UP + timed, []
    nats, watcher = lab.nats(), lab.nats()
    nats.fill(STREAM)
    watcher.send("SUB $JS.ACK.> 2\r\n")
    with background(command, lab.folder(), lab.env) as worker, ThreadPoolExecutor(1) as pool:
        worker.wait_for(lambda: nats.consumers(STREAM.name), "its consumer", 30)
        acks, start = pool.submit(watch_acks, watcher, count), time.perf_counter()
        for sequence in range(1, count + 1):
            frame = STREAM.frame(sequence)
            time.sleep(max(0, start + sequence / RATE - time.perf_counter()))
            sent.append(time.perf_counter())
            nats.send(frame)
        pairs = list(zip(sent, acks.result(), strict=True))[WARM_UP:]
    into.expect(count)
    waits = sorted((acked - published) * 1000 for published, acked in pairs)
    return {f"p{share}_ms": waits[timed * share // 100] for share in (50, 99)}
