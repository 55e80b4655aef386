"""Faults of the destination."""

from harness.messages import SUBJECT, Message, healthy, many
from harness.registry import case
from harness.rig import Rig


async def destination_outage(rig: Rig, messages: list[Message], seconds: float) -> None:
    """Block the subject's directory with a plain file, which stops even root, then unblock."""
    obstacle = rig.out / SUBJECT
    obstacle.touch()
    await rig.publish(messages)
    rig.start_worker()
    during = await rig.let_run(seconds)
    rig.require(not during.stored, "the outage did not bite: is the layout DIRECTORY/SUBJECT/?")
    obstacle.unlink()
    await rig.verify()


@case
async def outage_past_retries(rig: Rig) -> None:
    """The directory is unwritable for longer than max_retries: all is stored afterwards."""
    rig.configure(delivery={"max_retries": 2})
    await destination_outage(rig, many(300), 6)


@case
async def outage_past_max_deliver(rig: Rig) -> None:
    """An outage outlasts MaxDeliver: messages are held or dead-lettered, not abandoned."""
    rig.configure(consumer_management={"max_deliver": 3})
    await destination_outage(rig, [healthy(poison=True) for _ in range(300)], 8)


@case
async def disk_full(rig: Rig) -> None:
    """The disk fills mid-batch and is then freed: nothing torn, dead-lettered or lost."""
    rig.mount_tmpfs("4m")
    ballast = rig.out / "ballast"
    ballast.write_bytes(bytes(3800 * 1024))
    await rig.publish(many(300))
    rig.start_worker()
    during = await rig.let_run(4)
    rig.figures["stored_while_full"] = during.stored
    rig.require(during.stored < during.sent, "the disk never filled")
    ballast.unlink()
    await rig.verify()


@case
async def directory_removed(rig: Rig) -> None:
    """A collector moves the output directory away; new messages land in a new one."""
    await rig.start_idle_worker()
    rig.out.rename(rig.root / "collected")
    rig.sent.clear()
    await rig.publish(many(50))
    await rig.verify()
