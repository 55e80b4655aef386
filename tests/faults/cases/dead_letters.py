"""Poison messages, and faults of the dead-letter stream."""

from nats.js import api

from harness.broker import DLQ_STREAM, DLQ_SUBJECT
from harness.messages import Message, amid_healthy, healthy, not_json, with_id
from harness.processes import until
from harness.registry import case
from harness.rig import BY_MESSAGE_ID, JSON_ONLY, Rig


async def dead_letter_exactly(rig: Rig, messages: list[Message]) -> None:
    tally = await rig.deliver(messages)
    rig.require(tally.dlq - tally.wrong_dlq == 1, "the poison message is not in the DLQ")


@case
async def poison_not_json(rig: Rig) -> None:
    """One non-JSON message under json_only goes to the DLQ alone."""
    rig.configure(sink=JSON_ONLY)
    await dead_letter_exactly(rig, amid_healthy(not_json()))


@case
async def poison_without_id(rig: Rig) -> None:
    """One message with no id under the message_id strategy goes to the DLQ alone."""
    rig.configure(sink=BY_MESSAGE_ID)
    batch = [with_id(b"id-%d" % n) for n in range(40)]
    batch.insert(20, healthy(poison=True))
    await dead_letter_exactly(rig, batch)


@case
async def poison_too_big(rig: Rig) -> None:
    """One message over size_policy goes to the DLQ alone."""
    rig.configure(size_policy={"enabled": True, "max_payload_bytes": 1000})
    await dead_letter_exactly(rig, amid_healthy(not_json(padding=2000)))


@case
async def dlq_disabled(rig: Rig) -> None:
    """With no DLQ the poison message stays unACKed, and its neighbours are stored."""
    rig.configure(sink=JSON_ONLY)
    rig.config["dead_letter"] = {"enabled": False}
    tally = await rig.deliver(amid_healthy(not_json()), may_hold=1)
    rig.require(tally.stored == 40, "healthy neighbours not stored")


@case
async def dlq_without_stream(rig: Rig) -> None:
    """No stream captures the DLQ subject: refuse to start, or keep the rest flowing."""
    rig.configure(sink=JSON_ONLY)
    await rig.broker.js.delete_stream(DLQ_STREAM)
    await rig.publish(amid_healthy(not_json()))
    worker = rig.start_worker()
    await until(lambda: worker.status is not None or rig.output.files(), 8)
    if worker.status and not rig.output.files():
        await rig.verify(may_hold=41, may_exit_naming=DLQ_SUBJECT)
        return
    during = await rig.let_run(4)
    rig.figures["stored_without_dlq"] = during.stored
    rig.require(during.stored == 40, "healthy neighbours held up")
    await rig.broker.add_dlq_stream()
    await rig.verify()


@case
async def dlq_full(rig: Rig) -> None:
    """The DLQ stream is full for a while: the worker waits, then dead-letters each once."""
    rig.configure(sink=JSON_ONLY)
    await rig.broker.js.delete_stream(DLQ_STREAM)
    await rig.broker.add_dlq_stream(max_msgs=3, discard=api.DiscardPolicy.NEW)
    await rig.publish([not_json() for _ in range(6)])
    rig.start_worker()
    await rig.let_run(1)
    await rig.broker.js.update_stream(name=DLQ_STREAM, subjects=[DLQ_SUBJECT])
    await rig.verify()


@case
async def dlq_record_too_big(rig: Rig) -> None:
    """A DLQ record would exceed max_payload: shrink it or hold it, and keep running."""
    rig.configure(sink=JSON_ONLY)
    tally = await rig.deliver(amid_healthy(not_json(padding=900_000)), may_hold=1)
    rig.require(tally.stored == 40, "healthy neighbours not stored")


@case
async def dlq_feeds_itself(rig: Rig) -> None:
    """The consumer's filter covers the DLQ subject: dead letters must not breed."""
    rig.configure(sink=BY_MESSAGE_ID, dead_letter={"subject": "orders.dlq"})
    await rig.publish([healthy(poison=True)])
    worker = rig.start_worker()

    async def started() -> bool:
        return worker.status is not None or await rig.broker.last_sequence() > 1

    await until(started, 8)
    await until(lambda: worker.status is not None, 4)
    letters = await rig.broker.last_sequence() - 1
    rig.figures |= {"sent": 1, "dead_letters": letters, "exit": worker.status}
    rig.require(letters <= 1, "dead letters were dead-lettered again")
    rig.require(letters or worker.status, "neither dead-lettered it nor refused to start")
