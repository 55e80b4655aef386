"""Faults of the worker process."""

import asyncio
import signal

from harness.messages import many
from harness.registry import case
from harness.rig import Rig


@case
async def baseline(rig: Rig) -> None:
    """With no fault, every message is stored once and ACKed."""
    await rig.deliver(many(500))


@case
async def sigkill(rig: Rig) -> None:
    """SIGKILL mid-run, four times, loses and tears nothing."""
    for _ in range(4):
        await rig.stop_worker(await rig.start_busy_worker(300))
    rig.start_worker()
    await rig.verify()
    rig.figures["stray_files"] = sum(p.is_file() for p in rig.out.rglob("*")) - len(
        rig.output.files()
    )


async def stop_gracefully(rig: Rig, number: int) -> None:
    """`stored_but_unacked` is the total after each stop, so it may include earlier rounds."""
    statuses, unacked = [], []
    for _ in range(3):
        statuses.append(await rig.stop_worker(await rig.start_busy_worker(300), number))
        await asyncio.sleep(0.2)  # the server applies ACKs asynchronously
        tally = await rig.tally()
        unacked.append(tally.owed - tally.stuck)
    rig.start_worker()
    await rig.verify()
    rig.figures |= {"exit": statuses, "stored_but_unacked": unacked}
    rig.require(not any(statuses), "did not exit 0")
    rig.require(not any(unacked), "left the batch in hand unACKed")


@case
async def sigterm(rig: Rig) -> None:
    """SIGTERM mid-run, three times: ACK what was stored, then exit 0."""
    await stop_gracefully(rig, signal.SIGTERM)


@case
async def sigint(rig: Rig) -> None:
    """SIGINT mid-run, three times: ACK what was stored, then exit 0."""
    await stop_gracefully(rig, signal.SIGINT)


@case
async def two_workers(rig: Rig) -> None:
    """Two workers on one durable and one directory store each message once."""
    await rig.start_idle_worker()
    rig.start_worker()
    for _ in range(15):
        await rig.publish(many(100))
        await asyncio.sleep(0.2)
    await rig.verify()


@case
async def slower_than_ack_wait(rig: Rig) -> None:
    """A worker stalls mid-batch past AckWait and a second takes over: still one copy each."""
    slow = await rig.start_busy_worker(500)
    slow.signal(signal.SIGSTOP)
    rig.start_worker()
    await rig.settle()
    slow.signal(signal.SIGCONT)
    await rig.publish(many(100))
    await rig.let_run(1)
    await rig.verify()
