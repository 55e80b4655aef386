"""What is done to the cluster, the workers and the databases."""

import asyncio
import random
import signal
from dataclasses import dataclass

from cluster.crew import Crew
from cluster.servers import Cluster, Node, expect
from cluster.stores import Database
from harness.broker import STREAM


@dataclass
class Scene:
    cluster: Cluster
    crews: list[Crew]
    dice: random.Random

    def busiest_node(self) -> Node:
        return max(self.cluster.nodes, key=lambda node: len(node.proxy.links))


async def kill_worker(scene: Scene) -> None:
    """SIGKILL one worker of each durable."""
    for crew in scene.crews:
        crew.replace(scene.dice.randrange(len(crew.workers)))


async def kill_server(scene: Scene) -> None:
    """SIGKILL the server that most workers are connected to."""
    await scene.busiest_node().restart(pause=scene.dice.uniform(0.5, 2))


async def kill_leader(scene: Scene) -> None:
    """SIGKILL the stream's leader."""
    leader = (await scene.cluster.insist(f"STREAM.INFO.{STREAM}"))["cluster"].get("leader")
    node = max(scene.cluster.nodes, key=lambda node: node.name == leader)
    await node.restart(pause=scene.dice.uniform(0.5, 2))


async def step_down(scene: Scene) -> None:
    """Have the leaders of the stream and of each consumer step down."""
    await scene.cluster.insist(f"STREAM.LEADER.STEPDOWN.{STREAM}")
    for crew in scene.crews:
        await scene.cluster.insist(f"CONSUMER.LEADER.STEPDOWN.{STREAM}.{crew.name}")


async def lame_duck(scene: Scene) -> None:
    """Roll every server through lame-duck mode."""
    for node in scene.dice.sample(scene.cluster.nodes, 3):
        await node.restart(signal.SIGUSR2)
        await scene.cluster.wait_until_whole()


async def cut(scene: Scene) -> None:
    """Reset every worker's connection."""
    for node in scene.cluster.nodes:
        node.proxy.cut()


async def delay(scene: Scene) -> None:
    """Delay the workers' traffic by up to a second each way, for 2 s."""
    for node in scene.cluster.nodes:
        node.proxy.delay = scene.dice.uniform(0.1, 1)
    await asyncio.sleep(2)
    for node in scene.cluster.nodes:
        node.proxy.delay = 0


async def drop(scene: Scene) -> None:
    """Silently drop all traffic of every open connection, until the workers make new ones."""
    for node in scene.cluster.nodes:
        node.proxy.silence()

    def have_reconnected() -> bool:
        links = [link for node in scene.cluster.nodes for link in node.proxy.links]
        return sum(not link.is_silent for link in links) >= sum(len(c.workers) for c in scene.crews)

    await expect("the workers to give up their silent links", have_reconnected)


async def crash_database(scene: Scene) -> None:
    """Crash each database and start it again."""
    databases = [crew.store for crew in scene.crews if isinstance(crew.store, Database)]
    await asyncio.gather(*(database.close() for database in databases))
    await asyncio.sleep(scene.dice.uniform(0.5, 2))
    await asyncio.gather(*(database.start() for database in databases))


FAULTS = {
    fault.__name__: fault
    for fault in (
        *(kill_worker, kill_server, kill_leader, step_down, lame_duck),
        *(cut, delay, drop, crash_database),
    )
}
