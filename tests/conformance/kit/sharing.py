"""What the suites of nats-sink-observe share: a policy, a snapshot, and loopback services."""

import copy
import json
import os
import socket
import subprocess
import threading
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import entry_points
from pathlib import Path
from unittest import mock

from typer.testing import CliRunner

from kit.processes import environment, last_words, run_once
from kit.receiver import Request
from kit.report import Skip, require
from kit.servers import HOST

ROOT = Path(__file__).resolve().parents[3]
PROGRAM = "nats-sink-observe"
RESOURCE = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Storage/storageAccounts/a"
SECRET = "conformance-dummy-token"
REFERENCE = next(iter(entry_points(group="console_scripts", name=PROGRAM))).load()


def obtain(*tool: str) -> Path:
    result = subprocess.run([ROOT / "scripts/obtain", *tool], capture_output=True, text=True)
    if result.returncode == 3:
        raise Skip(last_words(result.stderr))
    require(result.returncode == 0, last_words(result.stderr))
    return Path(result.stdout.strip())


def full_policy(url: str, udp_port: int) -> dict:
    """Every exporter is on, and all that have an address point at ours."""
    otlp = {"endpoint": f"{url}/v1/metrics", "headers_env": {"X-Scope": "TOKEN"}}
    labelled = {
        "dimensions": {"zone": "b", "env": "x"},
        "include_metric_labels_as_dimensions": True,
    }
    sections = {
        "subject_metrics": {"rules": [{"subject": "orders.*", "label": "orders"}]},
        "prometheus": {"http_endpoint": {"enabled": True}},
        "otlp": otlp,
        "elastic": otlp,
        "grafana_alloy": {
            **otlp,
            "upstream_auth_mode": "basic",
            "upstream_auth_username_env": "USER_NAME",
            "upstream_auth_password_env": "PASSWORD",
        },
        "splunk_hec": {
            "endpoint": f"{url}/services/collector/event",
            "token_env": "TOKEN",
            "index": "i",
        },
        "statsd": {"port": udp_port},
        "datadog": {"port": udp_port, "tags": {"zone": "b"}, "include_metric_labels_as_tags": True},
        "oci_monitoring": {
            **labelled,
            "region": "eu-frankfurt-1",
            "compartment_id": "ocid1.compartment.oc1..dummy",
            "resource_group": "group",
            "metadata": {"unit": "one"},
            "max_metrics_per_request": 4,
        },
        "cloudwatch": {**labelled, "region": "eu-west-1", "max_metrics_per_request": 4},
        "azure_monitor": {
            **labelled,
            "resource_id": RESOURCE,
            "location": "westeurope",
            "token_env": "TOKEN",
        },
        "syslog": {"port": udp_port, "facility": "cron", "severity": "notice"},
        "nats_server_monitoring": {
            "base_url": url,
            "allowed_endpoints": ["/healthz", "/jsz"],
            "allowed_fields": ["status", "streams", "api.Total-1", "api.on", "api", "absent"],
            "prometheus_enabled": True,
        },
    }
    return {
        "enabled": True,
        "namespace": "kit",
        "allowed_metrics": ["current_batch_messages", "messages_nacked_total"],
        "allowed_metric_patterns": ["messages_*", "nats_fetch*", "[unclosed"],
        "denied_metrics": ["messages_dlq_total"],
        "denied_metric_patterns": ["*.last"],
        "include_observations": True,
        "include_legacy": True,
        "subjects": [
            {"subject": "orders.*", "enabled": True, "allowed_metrics": ["a", "b"]},
            {"subject": "a.b"},
        ],
        **{
            name: {"enabled": True, **copy.deepcopy(settings)}
            for name, settings in sections.items()
        },
    }


def snapshot(**changes: object) -> dict:
    family = {"subject_family": "orders"}
    return {
        "schema": "nats_sinks.metrics.snapshot.v1",
        "namespace": "made",
        "generated_at_epoch_seconds": int(time.time()) - 30.5,
        "counters": {
            "messages_received_total": 3,
            "messages_acked_total": 12,
            "messages_nacked_total": 0,
            "messages_dlq_total": 1,
            "ack_errors_total": 2,
        },
        "gauges": {"current_batch_messages": 2.5},
        "observations": {
            "nats_fetch_seconds": {"count": 3, "sum": 1 / 3, "min": 1e-7, "max": 1e15, "last": 2}
        },
        "labeled_metrics": [
            {"name": "messages_acked_total", "kind": "counter", "value": 4, "labels": family}
        ],
        **changes,
    }


@dataclass(frozen=True)
class Reply:
    status: int = 200
    body: bytes | dict = b""
    headers: tuple[tuple[str, str], ...] = ()


class Handler(BaseHTTPRequestHandler):
    def receive(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, headers, body)
        self.server.requests.append(request)
        reply = self.server.answer(request)
        content = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for header in (*reply.headers, ("Content-Length", str(len(content)))):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = receive

    def log_message(self, *arguments: object) -> None:
        pass


@dataclass(frozen=True)
class Ran:
    status: int
    stdout: str
    stderr: str
    requests: list[Request]
    datagrams: list[str]

    def expect(self, status: int) -> "Ran":
        require(
            self.status == status,
            f"exit status {self.status}: {last_words(self.stdout + self.stderr)}",
        )
        require(SECRET not in self.stdout + self.stderr, "the token was printed")
        return self


class Bench:
    """Runs either side's nats-sink-observe on SNAPSHOT and POLICY, and keeps what it sent."""

    def __init__(
        self, options: Namespace, scratch: Path, http: ThreadingHTTPServer, udp: socket.socket
    ):
        self.program, self.scratch, self.http, self.udp = (
            options.bin_dir / PROGRAM,
            scratch,
            http,
            udp,
        )
        self.url = f"http://{HOST}:{http.server_port}"
        self.env = {"TOKEN": SECRET, "AWS_ENDPOINT_URL": self.url}
        self.env |= dict.fromkeys(
            ("OCI_METADATA_BASE_URL", "OCI_SDK_AUTH_CLIENT_REGION_URL"), self.url
        )
        self.files = {name: scratch / f"{name.lower()}.json" for name in ("SNAPSHOT", "POLICY")}
        http.requests = []
        self.reset()

    def reset(self, content: dict | None = None, **changes: object) -> dict:
        """Start from the full policy, with each given section merged over it."""
        policy = full_policy(self.url, self.udp.getsockname()[1])
        for key, value in changes.items():
            policy[key] = {**policy[key], **value} if isinstance(value, dict) else value
        self.snapshot = content or snapshot()
        self.files["POLICY"].write_text(json.dumps(policy))
        self.files["SNAPSHOT"].write_text(json.dumps(self.snapshot))
        self.script(Reply())
        return policy

    def script(self, *replies: Reply) -> None:
        """Give these in turn, and the last from then on."""
        left = list(replies)
        self.answer(lambda _: left.pop(0) if len(left) > 1 else left[0])

    def answer(self, how: Callable[[Request], Reply]) -> None:
        self.http.answer = how

    def arguments(self, line: str) -> list[str]:
        return [str(self.files.get(word, word)) for word in line.split()]

    def ran(self, status: int, stdout: str = "", stderr: str = "") -> Ran:
        requests, self.http.requests, datagrams = self.http.requests, [], []
        try:
            while True:
                datagrams.append(self.udp.recv(65536).decode())
        except BlockingIOError:
            return Ran(status, stdout, stderr, requests, datagrams)

    def reference(self, line: str) -> Ran:
        """In this process, which spares a second of imports each time."""
        with mock.patch.dict(os.environ, environment(self.scratch, self.env), clear=True):
            result = CliRunner().invoke(REFERENCE, self.arguments(line))
        return self.ran(result.exit_code, result.stdout, result.stderr)

    def candidate(self, line: str, **env: str) -> Ran:
        result = run_once([self.program, *self.arguments(line)], self.scratch, self.env | env, 90)
        return self.ran(result.returncode, result.stdout, result.stderr)

    def both(self, line: str) -> tuple[Ran, Ran]:
        want = self.reference(line)
        return want, self.candidate(line).expect(want.status)


@contextmanager
def open_bench(options: Namespace, scratch: Path) -> Iterator[Bench]:
    with (
        ThreadingHTTPServer((HOST, 0), Handler) as http,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
    ):
        udp.bind((HOST, 0))
        udp.setblocking(False)
        threading.Thread(target=http.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield Bench(options, scratch, http, udp)
        finally:
            http.shutdown()


def without(value: object, *keys: str) -> object:
    """The same JSON, with these keys removed at every depth."""
    if isinstance(value, dict):
        return {key: without(item, *keys) for key, item in value.items() if key not in keys}
    return [without(item, *keys) for item in value] if isinstance(value, list) else value
