"""Changes of leader in a three-node cluster. `scripts/chaos` makes them under load."""

import asyncio

from cluster import stores
from cluster.crew import Crew
from cluster.servers import Cluster, expect
from harness.broker import CONSUMER, STREAM
from harness.messages import SUBJECT, healthy
from harness.registry import case
from harness.rig import Rig

STEP_DOWNS = 10
BACKLOG = 200


@case
async def leader_steps_down(rig: Rig) -> None:
    """The consumer's leader steps down ten times, idle and busy by turns: pulls go on."""
    cluster = Cluster(rig.broker.executable, rig.children, rig.lease_port)
    await cluster.open(rig.cleanup)
    crew = Crew(CONSUMER, stores.files(rig.out), cluster, rig.children)
    await crew.start(rig.sink_bin, 1)

    async def publish(count: int) -> None:
        for _ in range(count):
            await expect("a publish", lambda: cluster.request(SUBJECT, healthy().body))

    for turn in range(STEP_DOWNS):
        step_down = cluster.insist(f"CONSUMER.LEADER.STEPDOWN.{STREAM}.{CONSUMER}")
        await asyncio.gather(publish(BACKLOG * (turn % 2)), step_down)
        await publish(1)
        last = (await cluster.insist(f"STREAM.INFO.{STREAM}"))["state"]["last_seq"]
        await expect("the backlog to drain", lambda last=last: crew.has_settled(last))
    stored = sorted(sequence for sequence, _ in await crew.store.rows())
    rig.figures |= {"sent": last, "stored": len(stored)}
    rig.require(stored == [*range(1, last + 1)], "not every sequence is stored once")
    rig.require(crew.workers[0].status is None, "the worker exited")
