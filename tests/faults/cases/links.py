"""Faults of the network between the worker and the server."""

import signal

from cases.worker import stop_gracefully
from harness.messages import many
from harness.processes import until
from harness.registry import case
from harness.rig import Rig


@case
async def sigterm_on_slow_link(rig: Rig) -> None:
    """SIGTERM behind a link of 200 ms each way, which loses what is in transit at a hang-up."""
    (await rig.add_proxy()).delay = 0.2
    await stop_gracefully(rig, signal.SIGTERM)


@case
async def silent_link(rig: Rig) -> None:
    """The link drops everything and stays open: the worker reconnects long before its pings."""
    proxy = await rig.add_proxy()
    await rig.start_idle_worker()
    proxy.silence()
    await rig.publish(many(50))
    await rig.settle(seconds=40)
    await rig.verify()


@case
async def pulls_go_astray(rig: Rig) -> None:
    """The link and the consumer are well, but no pull arrives: a stall until that ends."""
    proxy = await rig.add_proxy()
    proxy.rewrite = lambda data: data.replace(b"$JS.API.CONSUMER.MSG", b"$NO.API.CONSUMER.MSG")
    await rig.publish(many(50))
    log = rig.start_worker().log
    is_told = await until(lambda: b"but the server sends none" in log.read_bytes(), 40)
    rig.require(is_told, "the stall was not reported")
    is_revoked = await until(lambda: b"can deliver again" in log.read_bytes(), 2)
    rig.require(not is_revoked, "the stall was called over while it lasted")
    proxy.rewrite = bytes
    await rig.verify()
    is_revoked = await until(lambda: b"can deliver again" in log.read_bytes(), 40)
    rig.require(is_revoked, "the end of the stall was not reported")


@case
async def acks_answered_with_an_error(rig: Rig) -> None:
    """The server answers each ACK with status 503: that confirms nothing, so a stop fails."""
    proxy = await rig.add_proxy()
    proxy.rewrite = lambda data: data.replace(b"PUB $JS.ACK.", b"PUB $NO.ACK.")
    rig.configure(delivery={"ack_confirmation": {"enabled": True}})
    await rig.publish(many(5))
    worker = rig.start_worker()
    await rig.settle(lambda tally: tally.stored == tally.sent)
    rig.workers.remove(worker)
    worker.signal(signal.SIGTERM)
    await until(lambda: worker.status is not None, 60)
    rig.require(worker.status == 1, f"exited {worker.status}")
    rig.require("cannot confirm" in worker.last_line(), f"said: {worker.last_line()}")
    proxy.rewrite = bytes
    rig.start_worker()
    await rig.verify()
