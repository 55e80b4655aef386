"""A real Prometheus scrapes the worker and prometheus-http, and is asked what deploy/ asks."""

import json
import re
import subprocess
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlencode

from kit.compare import assert_same
from kit.lab import STREAM, Lab, file_sink, open_lab
from kit.processes import background, last_words
from kit.report import Report, require
from kit.servers import HOST, free_port
from kit.sharing import ROOT, obtain

RULES = ROOT / "deploy/prometheus/alerts.yml"
DASHBOARD = ROOT / "deploy/grafana/dashboard.json"
WAIT_SECONDS = 90


def get(port: int, path: str) -> tuple[int, str]:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"http://{HOST}:{port}{path}", timeout=30) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read().decode()
    except OSError:
        return 0, ""


def promtool(tools: Path, *arguments: object, text: str = "") -> None:
    result = subprocess.run(
        [tools / "promtool", *arguments], input=text, capture_output=True, text=True
    )
    require(result.returncode == 0, last_words(result.stdout + result.stderr))


def query(port: int, expression: str) -> list:
    status, text = get(port, f"/api/v1/query?{urlencode({'query': expression})}")
    require(status in (0, 200, 503), f"{expression}: {text}")
    return json.loads(text)["data"]["result"] if status == 200 else []


def dashboard_expressions() -> Iterator[str]:
    for panel in json.loads(DASHBOARD.read_text())["panels"]:
        for target in panel["targets"]:
            yield re.sub(r"\$(job|instance|pipeline)", ".*", target["expr"]).replace(
                "$__rate_interval", "1m"
            )


def start_worker(lab: Lab, stack: ExitStack, port: int) -> Path:
    """It has stored some messages and dead-lettered others. Returns its snapshot."""
    lab.client.replace_stream(STREAM, "ev.>")
    lab.client.replace_stream("DEAD", "dead.>")
    for message in lab.messages:
        lab.client.publish(message)
    snapshot = lab.scratch / "metrics.json"
    metrics = {"enabled": True, "snapshot_file": str(snapshot), "listen": f"{HOST}:{port}"}
    sections = {"sink": file_sink(payload_mode="json_only"), "metrics": metrics}
    config = lab.write_config(lab.scratch / "config.json", sections)
    worker = stack.enter_context(
        background([lab.candidate.bin_dir / "nats-sink", "run", config], lab.scratch)
    )

    def is_done() -> bool:
        counters = json.loads(snapshot.read_text())["counters"] if snapshot.exists() else {}
        return counters.get("messages_acked_total") == len(lab.messages)

    worker.wait_for(is_done, "a snapshot with every ACK", WAIT_SECONDS)
    return snapshot


def start_exporter(lab: Lab, stack: ExitStack, snapshot: Path, port: int):
    policy = {
        "enabled": True,
        "allowed_metrics": ["dead_letters_total"],
        "allowed_metric_patterns": ["*"],
        "denied_metrics": ["messages_fetched_total"],
        "include_observations": True,
        "include_legacy": True,
        "prometheus": {
            "stale_after_seconds": 600,
            "http_endpoint": {"enabled": True, "port": port},
        },
    }
    (lab.scratch / "policy.json").write_text(json.dumps(policy))
    command = [
        lab.candidate.bin_dir / "nats-sink-observe",
        "prometheus-http",
        snapshot,
        "policy.json",
    ]
    exporter = stack.enter_context(background(command, lab.scratch))
    exporter.wait_for(lambda: get(port, "/metrics")[0], "its port", WAIT_SECONDS)
    return exporter


def start_prometheus(tools: Path, scratch: Path, stack: ExitStack, targets: dict[str, int]) -> int:
    jobs = [
        {"job_name": job, "static_configs": [{"targets": [f"{HOST}:{port}"]}]}
        for job, port in targets.items()
    ]
    config = {
        "global": {"scrape_interval": "1s"},
        "rule_files": [str(RULES)],
        "scrape_configs": jobs,
    }
    (scratch / "prometheus.yml").write_text(json.dumps(config))
    port = free_port()
    flags = [
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=tsdb",
        f"--web.listen-address={HOST}:{port}",
    ]
    server = stack.enter_context(background([tools / "prometheus", *flags], scratch))
    server.wait_for(
        lambda: len(query(port, "sum_over_time(up[5m]) > 1")) == 2, "both targets", WAIT_SECONDS
    )
    return port


def run(options, scratch, report: Report) -> None:
    tools = obtain("prometheus")
    with report.check("alert-rules"):
        promtool(tools, "check", "rules", RULES)
        promtool(tools, "test", "rules", RULES.with_name("alerts.test.yml"))
    with open_lab(options, scratch) as lab, ExitStack() as stack:
        ports = {"nats-sink": free_port()}
        snapshot = start_worker(lab, stack, ports["nats-sink"])
        shared = scratch / "shared.json"
        shared.write_text(snapshot.read_text())
        ports["policy"] = free_port()
        exporter = start_exporter(lab, stack, shared, ports["policy"])
        server = start_prometheus(tools, scratch, stack, ports)

        def value(name: str, job: str) -> list[str]:
            return [row["value"][1] for row in query(server, f'nats_sinks_{name}{{job="{job}"}}')]

        for job, port in ports.items():
            with report.check(f"scrape/{job}"):
                promtool(tools, "check", "metrics", text=get(port, "/metrics")[1])
                assert_same([str(len(lab.messages))], value("messages_acked_total", job))
                require(value("dead_letters_total", job), "no dead letters by reason")
                assert_same(job != "policy", bool(value("messages_fetched_total", job)))
        with report.check("every-metric-in-deploy-exists"):
            names = set(re.findall(r"nats_sinks_\w+", RULES.read_text() + DASHBOARD.read_text()))
            missing = [name for name in names if not query(server, f'{name}{{job="nats-sink"}}')]
            require(len(names) > 10 and not missing, f"of {len(names)}, missing: {missing}")
        with report.check("every-panel-has-data"):
            empty = [
                expression
                for expression in dashboard_expressions()
                if not query(server, expression)
            ]
            require(not empty, f"no data: {empty}")
        with report.check("prometheus-http-fails-closed"):
            assert_same(404, get(ports["policy"], "/other")[0])
            shared.write_text(
                json.dumps(json.loads(shared.read_text()) | {"generated_at_epoch_seconds": 1})
            )
            assert_same(
                (503, "# nats-sinks metrics snapshot is stale\n"), get(ports["policy"], "/metrics")
            )
            shared.unlink()
            status, text = get(ports["policy"], "/metrics")
            require(status == 503 and "shared" not in text, text)
            assert_same(0, exporter.interrupt())
