"""Each exporter beside that of nats-sinks, on one snapshot and policy.

The comparison is exact, but for the differences that docs/compatibility.md lists.
"""

import json
import os
import re
import socket
import time
import urllib.request
from unittest import mock

from nats_sinks.observability import ObservabilityPolicy, export_azure_monitor_metrics

from kit.compare import assert_same
from kit.report import Report, require
from kit.sharing import SECRET, Bench, Ran, Reply, open_bench, snapshot, without

# command -> its section of the policy
POSTING = {
    "otlp-export": "otlp",
    "elastic-export": "elastic",
    "grafana-alloy-export": "grafana_alloy",
    "splunk-hec-export": "splunk_hec",
    "cloudwatch-export": "cloudwatch",
}
DATAGRAMS = {"statsd-export": "statsd", "datadog-export": "datadog", "syslog-export": "syslog"}
ALL = {
    **POSTING,
    **DATAGRAMS,
    "azure-monitor-export": "azure_monitor",
    "oci-monitoring-export": "oci_monitoring",
    "prometheus-textfile": "prometheus",
    "prometheus-http": "prometheus",
}
FILES = "SNAPSHOT POLICY"
NO_LABELS = {"include_metric_labels_as_dimensions": False}
# name -> changes to the policy
VARIANTS = {
    "full": {},
    "disabled": {"enabled": False},
    "nothing-allowed": {"allowed_metrics": [], "allowed_metric_patterns": []},
    "narrow": {
        "namespace": "a:b",
        "include_observations": False,
        "include_legacy": False,
        "subject_metrics": {"enabled": False},
        "statsd": {"metric_prefix": "own-1."},
        "prometheus": {"include_help": False, "include_type": False},
    },
    "no-labels": dict.fromkeys(("cloudwatch", "azure_monitor", "oci_monitoring"), NO_LABELS),
    "stale": {section: {"stale_after_seconds": 5} for section in ALL.values()},
}


def comparable(text: str) -> object:
    if text.startswith(("{", "[")):
        # nats-sinks takes nanoseconds through a float.
        text = re.sub(
            r'(?<="timeUnixNano":")\d+', lambda found: str(round(int(found[0]), -3)), text
        )
        return without(json.loads(text), "description", "Timestamp")
    if not text.startswith("# HELP"):
        return text.splitlines()
    # We keep a family's lines together, and type min and max as the gauges that they are.
    lines = [line for line in text.splitlines() if not re.match(r"# \w+ \w+_(min|max) ", line)]
    return sorted(" ".join(line.split()[:3]) if "HELP" in line else line for line in lines)


def traffic(ran: Ran) -> list:
    def describe(request):
        kept = ("content-type", "authorization", "x-scope", "x-amz-target", "x-amzn-query-mode")
        headers = {name: request.headers.get(name, "").split(", SignedHeaders")[0] for name in kept}
        return [request.method, request.path, headers, comparable(request.body.decode())]

    sent = [*map(describe, ran.requests), *ran.datagrams]
    require(sent, "nothing was sent")
    return sent


def check_dry_run(bench: Bench, command: str) -> None:
    want, got = bench.both(f"{command} {FILES} --dry-run")
    assert_same(comparable(want.stdout), comparable(got.stdout), exact=True)
    require(not got.requests and not got.datagrams, "a dry run sent something")


def check_azure(bench: Bench) -> None:
    """nats-sinks has no setting for the host, so its requests are turned aside on their way."""
    policy = ObservabilityPolicy.model_validate(bench.reset())

    def opener(request, **how):
        host, path = request.full_url.split("/subscriptions", 1)
        require(host == "https://westeurope.monitoring.azure.com", host)
        request.full_url = f"{bench.url}/subscriptions{path}"
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, **how)

    with mock.patch.dict(os.environ, TOKEN=SECRET):
        export_azure_monitor_metrics(bench.snapshot, policy, opener=opener)
    want = bench.ran(0)
    bench.reset(bench.snapshot, azure_monitor={"endpoint": bench.url})
    got = bench.candidate(f"azure-monitor-export {FILES}").expect(0)
    assert_same(traffic(want), traffic(got), exact=True)
    require("attempts=1 requests=9 metrics=9 status=200 message=" in got.stdout, got.stdout)


def check_retry_classes(bench: Bench) -> None:
    throttled = Reply(400, {"__type": "com.amazonaws.cloudwatch#Throttling"})
    redirect = Reply(302, headers=(("Location", "/elsewhere"),))
    for command, reply, requests in [
        ("otlp-export", Reply(503), 3),
        ("otlp-export", Reply(500), 1),
        ("otlp-export", redirect, 1),
        ("otlp-export", Reply(200, {"partialSuccess": {"rejectedDataPoints": "2"}}), 1),
        (
            "otlp-export",
            Reply(200, b"\x0a\x02\x08\x02", (("Content-Type", "application/x-protobuf"),)),
            1,
        ),
        ("splunk-hec-export", Reply(500, {"code": 8}), 3),
        ("splunk-hec-export", Reply(403, {"code": 4, "text": SECRET}), 1),
        ("splunk-hec-export", Reply(200, {"code": 6}), 1),
        ("cloudwatch-export", throttled, 3),
        ("cloudwatch-export", Reply(400), 1),
    ]:
        bench.reset(**{ALL[command]: {"max_retries": 2, "retry_backoff_seconds": 0}})
        bench.script(reply)
        got = bench.candidate(f"{command} {FILES}").expect(3)
        require(len(got.requests) == requests, f"{command}, {reply}: {len(got.requests)} requests")
        require(f"delivered=false attempts={requests} " in got.stdout, got.stdout)


def check_retry_resumes(bench: Bench) -> None:
    bench.reset(cloudwatch={"max_retries": 1, "retry_backoff_seconds": 0})
    bench.script(Reply(), Reply(429, headers=(("Retry-After", "1"),)), Reply())
    started = time.monotonic()
    bodies = [
        request.body for request in bench.candidate(f"cloudwatch-export {FILES}").expect(0).requests
    ]
    require(
        [bodies.index(body) for body in bodies] == [0, 1, 1, 3], "it did not go on from the second"
    )
    require(time.monotonic() - started >= 1, "it did not wait for Retry-After")


def check_silent_service(bench: Bench) -> None:
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/v1/metrics"
        bench.reset(otlp={"endpoint": url, "timeout_seconds": 0.1, "max_retries": 1})
        got = bench.candidate(f"otlp-export {FILES}").expect(3)
    require("attempts=2 status=none" in got.stdout, got.stdout)


def check_times(bench: Bench) -> None:
    start = {"name": "start_epoch_seconds", "kind": "gauge", "value": 1000.5}
    bench.reset(
        snapshot(generated_at_epoch_seconds=2000.0, extra_metrics=[start]),
        azure_monitor={"endpoint": bench.url},
    )
    otlp = bench.candidate(f"otlp-export {FILES} --dry-run").stdout
    require(otlp.count('"startTimeUnixNano":"1000500000000"') == otlp.count('"sum":') > 0, otlp)
    require(
        '"Timestamp":2000,' in bench.candidate(f"cloudwatch-export {FILES} --dry-run").stdout,
        "no Timestamp",
    )
    for command in ("cloudwatch-export", "azure-monitor-export"):
        require(
            not bench.candidate(f"{command} {FILES}").expect(3).requests,
            f"{command} sent an old point",
        )


def check_datagram_rules(bench: Bench) -> None:
    negative = snapshot(gauges={"current_batch_messages": -2})
    bench.reset(negative, datadog={"include_metric_labels_as_tags": False, "metric_prefix": "a-b"})
    sent = bench.candidate(f"statsd-export {FILES}").datagrams
    require("kit.current_batch_messages:0|g\nkit.current_batch_messages:-2|g" in sent, str(sent))
    acked = [
        line for line in bench.candidate(f"datadog-export {FILES}").datagrams if "_acked" in line
    ]
    assert_same(["a_b.messages_acked_total:12|g|#zone:b"], acked)


def check_unix_socket(bench: Bench) -> None:
    path = str(bench.scratch / "socket")
    bench.reset(statsd={"transport": "unixgram", "socket_path": path})
    bench.both(f"statsd-export {FILES}")[1].expect(3)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as receiver:
        receiver.bind(path)
        bench.candidate(f"statsd-export {FILES}").expect(0)
        assert_same(b"kit.messages_received_total:3|g", receiver.recv(999))


def check_refusals(bench: Bench) -> None:
    bench.reset(
        otlp={"max_request_bytes": 1024},
        syslog={"max_message_bytes": 128},
        splunk_hec={"token_env": "UNSET"},
    )
    for line in (
        f"otlp-export {FILES}",
        f"syslog-export {FILES}",
        f"splunk-hec-export {FILES}",
        "statsd-export absent POLICY",
    ):
        got = bench.both(line)[1].expect(2)
        require(not got.requests and not got.datagrams, f"{line} sent something")
    bench.reset(statsd={"stale_after_seconds": 5})
    want, got = bench.both(f"statsd-export {FILES} --allow-stale")
    require(want.datagrams == got.datagrams != [] and "stale" in got.stderr, "--allow-stale")


def check_files(bench: Bench) -> None:
    bench.reset()
    bench.script(
        Reply(200, {"status": "ok", "streams": 2, "api": {"Total-1": 1.5, "on": True}, "secret": 1})
    )
    polled, text = bench.scratch / "new/polled.json", bench.scratch / "a.prom"
    for line, path in [
        (f"nats-monitoring-poll POLICY -o {polled}", polled),
        (f"nats-monitoring-prometheus {polled} POLICY -o {text}", text),
        (f"prometheus-textfile {FILES} -o {text}", text),
    ]:
        made = []
        for side in (bench.reference, bench.candidate):
            path.unlink(missing_ok=True)
            said = side(line).expect(0).stdout
            content = without(comparable(path.read_text()), "generated_at_epoch_seconds")
            made.append([said, path.stat().st_mode, content])
        assert_same(*made, exact=True)
    bench.script(Reply(503))
    bench.both("nats-monitoring-poll POLICY")[1].expect(2)
    for change in ({"allowed_fields": ["status"]}, {"prometheus_enabled": False}):
        bench.reset(nats_server_monitoring=change)
        assert_same(
            *(ran.stdout for ran in bench.both(f"nats-monitoring-prometheus {polled} POLICY"))
        )


def run(options, scratch, report: Report) -> None:
    with open_bench(options, scratch) as bench:
        for variant, changes in VARIANTS.items():
            bench.reset(**changes)
            for command in ALL:
                with report.check(f"dry-run/{variant}/{command}"):
                    check_dry_run(bench, command)
        for command in POSTING | DATAGRAMS:
            with report.check(f"sent/{command}"):
                bench.reset()
                want, got = bench.both(f"{command} {FILES}")
                assert_same([want.stdout, traffic(want)], [got.stdout, traffic(got)], exact=True)
                bench.reset(**VARIANTS["nothing-allowed"])
                assert_same(*bench.both(f"{command} {FILES}"))
        for check in (
            check_azure,
            check_retry_classes,
            check_retry_resumes,
            check_silent_service,
            check_times,
            check_datagram_rules,
            check_unix_socket,
            check_refusals,
            check_files,
        ):
            with report.check(check.__name__.removeprefix("check_").replace("_", "-")):
                check(bench)
