"""Faults of the network between the worker and the server."""

import signal

from cases.worker import stop_gracefully
from harness.messages import many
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
