"""Destinations whose memory is measured, but not their speed. Some are only stand-ins."""

import json
import os
import shlex
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cap import memory_cap
from databases import Sqlite
from destinations import LOOPBACK, ORDER_ID, Destination, Files, Http, ask
from isolation import ROOT, obtain
from kit.servers import HOST
from lab import Lab

# The default limit of Palantir's sinks refuses a message of 1 MiB.
LARGEST_RECORD = 2 << 20
PLUGIN_MIB = 1024


class ReviewPackages(Files):
    PATTERN = "pkg-*/payload.bin"

    def empty(self) -> dict:
        return {**super().empty(), "type": "review_package", "enabled": True}


class Plugin(Files):
    """The example plugin. Its memory is its own, so it leaves the worker's cap for another."""

    def empty(self) -> dict:
        lab, folder = self.lab, self.lab.folder()
        own_cap = lab.stack.enter_context(memory_cap(PLUGIN_MIB))
        words = [*own_cap.wrapper, sys.executable, ROOT / "examples/plugins/jsondir.py"]
        launcher = folder / "nats-sink-plugin-jsondir"
        launcher.write_text(f"#!/bin/sh\nexec {shlex.join(map(str, words))}\n")
        launcher.chmod(0o755)
        lab.env["PATH"] = f"{folder}:{os.environ['PATH']}"
        allowed = {"enabled": True, "allowed_sinks": ["jsondir"], "require_production_ready": False}
        self.sections = {"plugins": allowed}
        return {**super().empty(), "type": "jsondir"}


class Fanout(Destination):
    """Every message goes to a table and to an endpoint."""

    def empty(self) -> dict:
        self.targets = {"table": Sqlite(self.lab), "endpoint": Http(self.lab)}
        route = {"name": "all", "match": {"subject": ">"}, "targets": list(self.targets)}
        self.sections = {
            "sinks": {name: target.empty() for name, target in self.targets.items()},
            "routing": {"enabled": True, "routes": [route]},
        }
        return {"type": "fanout"}

    def count(self) -> int:
        return min(target.count() for target in self.targets.values())


class OrderRecorder(BaseHTTPRequestHandler):
    """Notes the orders in each request, and answers as both Foundry and Gotham may."""

    protocol_version = "HTTP/1.1"
    ANSWER = b'{"primaryKey":"stored"}'

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.ids.update(ORDER_ID.findall(body))
        head = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(self.ANSWER)
        self.wfile.write(head + self.ANSWER)


class Palantir(Destination):
    def __init__(self, lab: Lab) -> None:
        super().__init__(lab)
        self.server = lab.stack.enter_context(ThreadingHTTPServer((HOST, 0), OrderRecorder))
        threading.Thread(target=self.server.serve_forever, daemon=True).start()
        lab.stack.callback(self.server.shutdown)
        lab.env["PALANTIR_TOKEN"] = "dummy"
        self.url = f"http://{HOST}:{self.server.server_port}"

    def empty(self) -> dict:
        self.server.ids = set()
        return {"bearer_token_env": "PALANTIR_TOKEN", **LOOPBACK}

    def count(self) -> int:
        return len(self.server.ids)


class Foundry(Palantir):
    def empty(self) -> dict:
        push = {"stream_push_url": f"{self.url}/publishRecords", "max_record_bytes": LARGEST_RECORD}
        return {"type": "foundry", **super().empty(), **push}


class Gotham(Palantir):
    def empty(self) -> dict:
        names = ("external_id", "subject", "payload")
        types = {f"{name}_property_type": f"com.example.property.{name}" for name in names}
        types["object_type"] = "com.example.object.order"
        service = {"gotham_base_url": self.url, "max_object_bytes": LARGEST_RECORD}
        return {"type": "gotham", **super().empty(), **service, **types}


class Coherence(Destination):
    """The tests' recorder, which holds all that it is sent until it is asked."""

    def empty(self) -> dict:
        command = [sys.executable, ROOT / "tests/stores/coherence_recorder.py", "v1"]
        env = {"PYTHONPATH": str(obtain("oracle-clients"))}
        self.recorder = self.lab.start_server(command, "listening", env)
        port, self.control_port = self.recorder.log.read_text().split()[-2:]
        return {"type": "coherence", "address": f"{HOST}:{port}"}

    def count(self) -> int:
        state = ask(f"http://{HOST}:{self.control_port}", b'{"reset": true}')
        return len(json.loads(state)["documents"])
