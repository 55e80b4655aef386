"""Three nats-servers, each behind a proxy, with replicated streams."""

import asyncio
import contextlib
import json
import shutil
import signal
from collections.abc import Callable
from typing import Any

import nats

from harness.broker import DLQ_STREAM, DLQ_SUBJECT, STREAM, SUBJECTS
from harness.processes import HOST, Children, until
from harness.proxy import Proxy
from harness.verdicts import Abort

PATIENCE = 120  # seconds for anything that must happen, on a loaded machine too
FORMING_PATIENCE = (8, 16, 32, 64)  # seconds for each attempt


async def expect(what: str, condition: Callable[[], Any]) -> None:
    if not await until(condition, PATIENCE, every=0.2):
        raise Abort(f"waited {PATIENCE} s for {what}")


class Node:
    def __init__(
        self, program: str, children: Children, port: int, route: int, routes: list[int]
    ) -> None:
        self.children, self.name = children, f"node{port}"
        self.store = children.root / self.name
        self.url, self.proxy = f"nats://{HOST}:{port}", Proxy(port)
        config = {
            "server_name": self.name,
            "listen": f"{HOST}:{port}",
            "jetstream": {"store_dir": str(self.store)},
            "lame_duck_grace_period": "1s",
            "lame_duck_duration": "30s",
            "cluster": {
                "name": "chaos",
                "listen": f"{HOST}:{route}",
                "routes": [f"nats://{HOST}:{other}" for other in routes],
                "no_advertise": True,  # or workers would find a way around the proxies
            },
        }
        path = children.root / f"{self.name}.conf"
        path.write_text(json.dumps(config, indent=2))
        self.argv = [program, "-c", str(path)]

    def start(self) -> None:
        self.process = self.children.spawn(self.argv, self.name)

    def erase(self) -> None:
        self.process.kill()
        shutil.rmtree(self.store, ignore_errors=True)

    async def restart(self, number: int = signal.SIGKILL, pause: float = 0) -> None:
        self.process.signal(number)
        await expect(f"{self.name} to stop", lambda: self.process.status is not None)
        await asyncio.sleep(pause)
        self.start()


class Cluster:
    def __init__(self, program: str, children: Children, port: Callable[[], int]) -> None:
        routes = [port() for _ in range(3)]
        self.nodes = [Node(program, children, port(), route, routes) for route in routes]
        self.client = nats.NATS()

    async def open(self, stack: contextlib.AsyncExitStack) -> None:
        async def ignore(_: Exception) -> None:
            pass

        for node in self.nodes:
            node.start()
            await node.proxy.start()
            stack.callback(node.proxy.close)
        urls = [node.url for node in self.nodes]
        retries = {"max_reconnect_attempts": 1000, "reconnect_time_wait": 0.2}
        await self.client.connect(urls, error_cb=ignore, **retries)
        stack.push_async_callback(self._disconnect)
        # About one new cluster in twenty elects a leader that never learns of the third server,
        # and so has "no suitable peers" for three replicas. No worker has run by then.
        for patience in FORMING_PATIENCE:
            if await until(self._create_streams, patience, every=0.2):
                return
            for node in self.nodes:
                node.erase()
            for node in self.nodes:
                node.start()
        raise Abort("the servers formed no cluster")

    async def _create_streams(self) -> bool:
        for name, subject in ((STREAM, SUBJECTS), (DLQ_STREAM, DLQ_SUBJECT)):
            stream = {"name": name, "subjects": [subject], "num_replicas": 3}
            if not await self.ask(f"STREAM.CREATE.{name}", stream):
                return False
        return True

    async def _disconnect(self) -> None:
        with contextlib.suppress(OSError, nats.errors.Error):
            await self.client.close()

    async def request(self, subject: str, body: bytes) -> dict[str, Any] | None:
        """JetStream's answer, or None if it refuses or gives none."""
        with contextlib.suppress(OSError, nats.errors.Error):
            answer = json.loads((await self.client.request(subject, body, 1)).data)
            return None if "error" in answer else answer
        return None

    async def ask(self, endpoint: str, body: object = None) -> dict[str, Any] | None:
        return await self.request(f"$JS.API.{endpoint}", json.dumps(body).encode() if body else b"")

    async def insist(self, endpoint: str, body: object = None) -> dict[str, Any]:
        answer = None

        async def is_answered() -> bool:
            nonlocal answer
            answer = await self.ask(endpoint, body)
            return answer is not None

        await expect(endpoint, is_answered)
        return answer

    async def wait_until_whole(self) -> None:
        """A second server may fail only once the first has caught up, or there is no quorum."""

        async def is_whole() -> bool:
            info = await self.ask(f"STREAM.INFO.{STREAM}") or {}
            replicas = info.get("cluster", {}).get("replicas", [])
            return sum(replica["current"] for replica in replicas) == 2

        def are_ready() -> bool:
            return all(b"Server is ready" in n.process.log.read_bytes() for n in self.nodes)

        await expect("every server to be ready", are_ready)
        await expect("every replica to catch up", is_whole)
