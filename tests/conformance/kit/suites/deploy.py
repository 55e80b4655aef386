"""What deploy/ assumes of the executable: NATS permissions, probes and the time to stop."""

import json
import re
import shutil
import signal
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from subprocess import CompletedProcess

from kit.jetstream import JetStream
from kit.lab import SETTLE_SECONDS, file_sink
from kit.messages import Message
from kit.processes import background, last_words, run_once
from kit.report import Report, require
from kit.servers import HOST, free_port, nats_server
from kit.sharing import ROOT
from kit.stored import read_output
from kit.suites.prometheus import get

DEPLOY = ROOT / "deploy"
PASSWORD = "conformance-dummy-value"
GRACE_PERIODS = {
    "docker/compose.yaml": r"stop_grace_period: (\d+)s",
    "kubernetes/deployment.yaml": r"terminationGracePeriodSeconds: (\d+)",
    "systemd/nats-sink.service": r"TimeoutStopSec=(\d+)",
}
# The second is dead-lettered, unless the sink takes any payload.
PAYLOADS = [b'{"total": 1}', b"not JSON", b'{"total": 3}']
# A command for the template `read`, and something that it prints only if it could read.
LOOKS = {
    "infer-fields config.json": '"total"',
    "inspect-ordered config.json --max-messages 3": "orders.new",
    "replay config.json --start-sequence 1": "1 to 3",
    "dlq list config.json": "SerializationError",
    "dlq show config.json --sequence 1": "orders.new",
    "dlq export config.json": "orders.new",
    "dlq redrive config.json": "--execute",
    "verify config.json --against-stream": "1 to 3",
    "trace config.json --sequence 2": "dead.orders",
    "status config.json": "unacknowledged",
}


def write_server_config(scratch: Path) -> Path:
    """A user for each template, named after it. The kit's own client needs no login."""
    users = [f"{{user: kit, password: {PASSWORD}}}"]
    for template in sorted(DEPLOY.glob("nats/*.conf")):
        shutil.copy(template, scratch)
        permissions = f"permissions: {{\ninclude {template.name}\n}}"
        users.append(f"{{user: {template.stem}, password: {PASSWORD}, {permissions}}}")
    path = scratch / "server.conf"
    path.write_text("no_auth_user: kit\nauthorization: {users: [\n" + "\n".join(users) + "\n]}\n")
    return path


class Site:
    """The streams that the templates name, on a server that enforces them."""

    def __init__(self, options, scratch: Path, port: int, client: JetStream) -> None:
        self.program = options.bin_dir / "nats-sink"
        self.scratch = scratch
        self.port = port
        self.client = client
        self.server_log = scratch / f"{options.server.name}.log"
        self.seen = 0
        client.replace_stream("ORDERS", "orders.>")
        client.replace_stream("DEAD", "dead.>")
        for payload in PAYLOADS:
            client.publish(Message("orders.new", payload))

    def log_in_as(self, user: str, payload_mode: str = "json_only") -> None:
        names = {"stream": "ORDERS", "consumer": "orders-sink", "subject": "orders.>"}
        login = {"url": f"nats://{HOST}:{self.port}", "user": user, "password": PASSWORD}
        config = {
            "nats": names | login,
            "dead_letter": {"enabled": True, "subject": "dead.orders"},
            "sink": file_sink(payload_mode=payload_mode),
        }
        (self.scratch / "config.json").write_text(json.dumps(config))

    def denials(self) -> list[str]:
        """What the server has refused since the last call."""
        found = re.findall(r"\w+ Violation.*", self.server_log.read_text())
        new, self.seen = found[self.seen :], len(found)
        return new

    def assert_nothing_denied(self) -> None:
        denied = self.denials()
        require(not denied, "; ".join(denied))

    def call(self, command: str) -> CompletedProcess:
        env = {"NATS_PASSWORD": PASSWORD}
        return run_once([self.program, *command.split()], self.scratch, env, SETTLE_SECONDS)

    def succeed(self, command: str) -> str:
        result = self.call(command)
        self.assert_nothing_denied()
        require(result.returncode == 0, last_words(result.stdout + result.stderr))
        return result.stdout

    def assert_holds(self, files: int, letters: int) -> None:
        found = len(read_output(self.scratch)), self.stream_state("DEAD")["messages"]
        require(found == (files, letters), f"files and dead letters: {found}")

    def stream_state(self, name: str) -> dict:
        return self.client.api(f"STREAM.INFO.{name}")["state"]

    def acknowledged(self, consumer: str) -> bool:
        state = self.client.api(f"CONSUMER.INFO.ORDERS.{consumer}")
        return "error" not in state and state["ack_floor"]["stream_seq"] == len(PAYLOADS)


def check_worker(site: Site, report: Report) -> None:
    """The Deployment's own arguments and probes, on a loopback port."""
    manifest = (DEPLOY / "kubernetes/deployment.yaml").read_text()
    port = free_port()
    arguments = re.search(r"args: \[(.*)\]", manifest)[1].replace("/etc/nats-sink", "pipelines")
    declared = re.search(r"containerPort: (\d+)", manifest)[1]
    require(f'":{declared}"' in arguments, f"the worker does not listen on port {declared}")
    arguments = arguments.replace(f'":{declared}"', f"{HOST}:{port}").split(", ")
    probes = dict(re.findall(r"(\w+Probe):\s+httpGet: \{path: ([^,]+),", manifest))

    def passes(probe: str) -> bool:
        with suppress(OSError):
            return get(port, probes[probe])[0] == 200
        return False

    site.log_in_as("run")
    (site.scratch / "pipelines").mkdir()
    shutil.copy(site.scratch / "config.json", site.scratch / "pipelines")
    with background([site.program, *arguments], site.scratch) as worker:
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            with report.check(f"kubernetes/{probe}"):
                worker.wait_for(lambda probe=probe: passes(probe), probe, SETTLE_SECONDS)
        with report.check("run/run"):
            worker.wait_for(lambda: site.acknowledged("orders-sink"), "its ACKs", SETTLE_SECONDS)
            worker.process.send_signal(signal.SIGTERM)
            require(worker.process.wait(SETTLE_SECONDS) == 0, "SIGTERM did not stop it cleanly")
            site.assert_nothing_denied()
            site.assert_holds(files=2, letters=1)
    with report.check("run/doctor"):
        site.succeed("doctor config.json")


def check_repairs(site: Site, report: Report) -> None:
    site.log_in_as("read")
    for command, expected in LOOKS.items():
        with report.check(f"read/{command.partition(' config')[0]}"):
            printed = site.succeed(command)
            require(expected in printed, f"no {expected} in {last_words(printed)}")
    with report.check("read/init"):
        login = "--set nats.user=read --set nats.password_env=NATS_PASSWORD"
        printed = site.succeed(f"init --url nats://{HOST}:{site.port} --stream ORDERS {login}")
        require("orders.>" in printed, "it found no subject")
    replay = "replay config.json --start-sequence 1 --execute"
    with report.check("read/may-not-consume"):
        result = site.call(replay)
        require(site.denials() and result.returncode == 1, "the server let it replay")
    with report.check("redrive/dlq redrive"):
        site.log_in_as("redrive", "json_or_envelope")
        site.succeed("dlq redrive config.json --execute")
        site.assert_holds(files=3, letters=0)
    with report.check("replay/replay"):
        shutil.rmtree(site.scratch / "out")
        site.log_in_as("replay")
        site.succeed(replay)
        require(len(read_output(site.scratch)) == 2, "it did not store the good messages")
        require(site.stream_state("ORDERS")["consumer_count"] == 1, "it left its consumer")


def check_ingest(site: Site, report: Report) -> None:
    source = f"nats://ingest:{PASSWORD}@{HOST}:{site.port}?subject=orders.>"
    command = f"ingest --source-uri {source} --source-table ORDERS --dest-uri sqlite:///orders.db"

    def assert_loaded(table: str) -> None:
        with closing(sqlite3.connect(site.scratch / "orders.db")) as database:
            (rows,) = database.execute(f"SELECT count(*) FROM {table}").fetchone()
        require(rows == len(PAYLOADS), f"{table} has {rows} rows")

    with report.check("ingest/finite"):
        site.succeed(f"{command} --dest-table finite")
        assert_loaded("finite")
    streaming = f"{command} --dest-table streamed --stream --flush-interval 1s".split()
    with report.check("ingest/stream"), background([site.program, *streaming], site.scratch) as job:
        job.wait_for(lambda: site.acknowledged("ingestr_ORDERS"), "its ACKs", SETTLE_SECONDS)
        site.assert_nothing_denied()
        assert_loaded("streamed")


def check_restore(site: Site, report: Report) -> None:
    """The filter leaves a gap, for which the restore must purge."""
    with report.check("restore/restore"):
        site.log_in_as("kit")
        config = json.loads((site.scratch / "config.json").read_text())
        config["nats"]["consumer"] = "backup"
        config["sink"] = {"type": "archive", "url": (site.scratch / "backup").resolve().as_uri()}
        config["transform"] = {"filter": "$sequence != 2"}
        (site.scratch / "backup.json").write_text(json.dumps(config))
        site.succeed("run backup.json --until-drained")
        site.client.api("STREAM.DELETE.ORDERS")
        restore = "restore backup.json --set nats.user=restore --execute"
        site.succeed(restore)
        # Only a run that finds messages in the stream reads them.
        site.succeed(restore)
        state = site.stream_state("ORDERS")
        require((state["messages"], state["last_seq"]) == (2, 3), f"the stream has {state}")


def check_grace_periods(site: Site, report: Report) -> None:
    site.log_in_as("run")
    for name, pattern in GRACE_PERIODS.items():
        with report.check(f"{name}/outlasts-a-stop"):
            path = DEPLOY / name
            own = next(path.parent.glob("*.json"), "config.json")
            command = [site.program, "show-effective-config", own]
            config = json.loads(run_once(command, site.scratch, timeout=SETTLE_SECONDS).stdout)
            needed = config["nats"]["drain_timeout_seconds"]
            given = int(re.search(pattern, path.read_text())[1])
            require(given > needed, f"it allows {given} s, and a stop may take {needed}")


def run(options, scratch: Path, report: Report) -> None:
    with (
        nats_server(options.server, scratch, "-c", write_server_config(scratch)) as port,
        closing(JetStream(port)) as client,
    ):
        site = Site(options, scratch, port, client)
        for check in (
            check_worker,
            check_repairs,
            check_ingest,
            check_restore,
            check_grace_periods,
        ):
            check(site, report)
