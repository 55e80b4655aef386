"""Faults of the NATS server, the stream and the consumer."""

import asyncio
import signal

from harness.broker import CONSUMER, STREAM
from harness.messages import healthy, many
from harness.processes import until
from harness.registry import case
from harness.rig import Rig


async def interrupt_server(rig: Rig, number: int, seconds: float) -> None:
    await rig.start_busy_worker(1000)
    await rig.broker.stop(number)
    await asyncio.sleep(seconds)
    await rig.broker.start()
    await rig.publish(many(100))


@case
async def server_restart(rig: Rig) -> None:
    """The server restarts cleanly mid-run; the worker carries on."""
    await interrupt_server(rig, signal.SIGTERM, 0.5)
    await rig.verify()


@case
async def server_restart_idle(rig: Rig) -> None:
    """The server restarts while the worker is idle; the next message is stored."""
    await rig.start_idle_worker()
    await rig.broker.stop()
    await rig.broker.start()
    await rig.publish(many(1))
    await rig.verify()


@case
async def server_crash(rig: Rig) -> None:
    """The server is killed mid-run and stays down for 8 s; the worker carries on."""
    await interrupt_server(rig, signal.SIGKILL, 8)
    await rig.verify()


@case
async def server_frozen(rig: Rig) -> None:
    """The server stops answering for 5 s with its sockets open; the worker carries on."""
    await rig.start_busy_worker(1000)
    rig.broker.process.signal(signal.SIGSTOP)
    await asyncio.sleep(5)
    rig.broker.process.signal(signal.SIGCONT)
    await rig.verify()


@case
async def server_down_past_reconnects(rig: Rig) -> None:
    """An outage outlasts max_reconnect_attempts: resume or exit non-zero, but never hang."""
    rig.configure(nats={"max_reconnect_attempts": 2, "reconnect_time_wait_seconds": 1})
    await interrupt_server(rig, signal.SIGKILL, 7)
    await rig.verify(may_exit_naming="")


@case
async def server_late(rig: Rig) -> None:
    """The worker starts 4 s before the server does, and waits for it."""
    await rig.publish(many(50))
    await rig.broker.stop()
    rig.start_worker()
    await asyncio.sleep(4)
    await rig.broker.start()
    await rig.verify()


@case
async def consumer_deleted(rig: Rig) -> None:
    """The consumer is deleted: re-create it, or exit non-zero and name it."""
    await rig.start_idle_worker()
    await rig.broker.js.delete_consumer(STREAM, CONSUMER)
    await rig.publish(many(50))
    await rig.verify(may_exit_naming=CONSUMER)


@case
async def stream_deleted(rig: Rig) -> None:
    """The stream is deleted: name it in the log, and do not exit 0."""
    worker = await rig.start_idle_worker()
    offset = worker.log.stat().st_size
    await rig.broker.js.delete_stream(STREAM)
    named = await until(lambda: STREAM.encode() in worker.log.read_bytes()[offset:], 8)
    await until(lambda: worker.status is not None, 1)
    rig.figures |= {"named_in_log": named, "exit": worker.status}
    rig.require(named, f"did not say which stream is gone: {worker.last_line()[:100]}")
    rig.require(worker.status != 0, "exited 0")


@case
async def stream_recreated(rig: Rig) -> None:
    """Sequences restart in a re-created stream: new messages are not taken for duplicates."""
    await rig.publish(many(90))
    await rig.stop_worker(await rig.start_idle_worker())
    await rig.broker.js.delete_stream(STREAM)
    await rig.broker.add_stream()
    # Storing them is best. Dead-lettering them, or refusing to run, at least loses nothing.
    newcomers = [healthy(poison=True) for _ in range(150)]
    await rig.publish(newcomers)
    rig.start_worker()
    await rig.settle()
    await rig.verify(may_hold=len(newcomers) if rig.deaths else 0, may_exit_naming=STREAM)


@case
async def replay(rig: Rig) -> None:
    """Replaying the whole stream into the same directory adds no second copies."""
    await rig.publish(many(200))
    await rig.stop_worker(await rig.start_idle_worker())
    await rig.broker.js.delete_consumer(STREAM, CONSUMER)
    await rig.deliver(many(50))


@case
async def replay_over_empty_file(rig: Rig) -> None:
    """A record left empty (power cut, bad restore) is not taken as proof of storage."""
    await rig.stop_worker(await rig.start_idle_worker())
    min(rig.output.files()).write_bytes(b"")
    await rig.broker.js.delete_consumer(STREAM, CONSUMER)
    rig.start_worker()
    tally = await rig.settle()
    rig.figures |= {
        "sent": tally.sent,
        "stored": tally.stored,
        "dlq": tally.dlq,
        "lost": tally.lost,
    }
    rig.require(not tally.lost, "ACKed a message whose file is empty")
    rig.require(tally.owed <= 1, f"{tally.owed} never ACKed")


@case
async def consumer_without_acks(rig: Rig) -> None:
    """A pre-made consumer with ack_policy=none cannot be safe, so it is refused."""
    await rig.publish(many(10))
    await rig.add_consumer(ack_policy="none")
    worker = rig.start_worker()
    await until(lambda: worker.status is not None, 8)
    delivered = (await rig.broker.consumer()).delivered.consumer_seq
    rig.figures |= {"exit": worker.status, "delivered": delivered}
    rig.require(worker.status and not delivered, "ran on a consumer that takes no ACKs")


@case
async def consumer_max_batch(rig: Rig) -> None:
    """The consumer's max_batch is below batch_size: pull less, or exit and say so."""
    await rig.add_consumer(max_batch=10)
    await rig.publish(many(50))
    worker = rig.start_worker()
    await until(lambda: worker.status is not None or rig.output.files(), 5)
    await rig.verify(may_hold=50 if worker.status else 0, may_exit_naming="batch")
