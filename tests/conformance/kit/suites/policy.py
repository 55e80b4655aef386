"""Both sides' verdicts on mutated policies, and the commands that make and show a policy."""

import copy
import itertools
import json
import re
from collections.abc import Iterator

from nats_sinks.observability import ObservabilityPolicy

from kit.compare import assert_same, difference
from kit.report import Report, require
from kit.sharing import RESOURCE, Bench, obtain, open_bench, without

SCHEMA = ObservabilityPolicy.model_json_schema()
ABSENT = object()
WORDS = [
    "",
    " a ",
    "aB",
    "1a",
    "_a",
    "a b",
    "a\nb",
    "a-b",
    "a.b",
    "a:b",
    "a/b",
    "a$",
    "é",
    "xKeyx",
    "cookie",
]
NAMES = ["secret", "user", "ocid", "tenant", "tenancy", "Authorization"]
LENGTHS = {32, 33, 48, 49, 64, 65, 128, 129, 255, 256, 257}
URLS = [
    "http://localhost",
    "http://[::1]:1",
    "http://a.test",
    "https://a.test",
    "https://u:p@a.test",
    "ftp://a",
    "https://",
]
PATHS = ["", "/v1/metrics", "/services/collector/event", "/v1/metrics?a=1"]
SPECIAL = {
    "endpoint": ["".join(parts) for parts in itertools.product(URLS, PATHS)],
    "base_url": [*URLS, "https://a.test/", "https://a.test/varz"],
    "region": ["us-gov-west-1", "e-a-1", "eu-a", "eu-a-12", "EU-west-1"],
    "compartment_id": ["ocid1.compartment.", "ocid1.tenancy.oc1..a"],
    "metric_namespace": ["AWS/a", "oci_a", "Oracle_a", "azure/a", "Microsoft/a", "Microsoft.a"],
    "resource_id": [
        RESOURCE + "/",
        RESOURCE + "%2F",
        "/subscriptions/a",
        "/subscriptions/a/b/c/d/e/f/g",
    ],
    "path": ["/", "/a?b", "/a b"],
    "subject": ["a.>", "a.>.b", "a..b", "a*"],
    "metric_prefix": ["a.", ".a"],
    "allowed_metrics": [
        "messages_acked_total",
        "messages_received_total",
        "nats_fetch_seconds.sum",
    ],
    "allowed_endpoints": ["/varz", " /connz", "/leafz", "varz"],
    "allowed_fields": ["a..b"],
    "unit": ["Kilobytes/Minute", "Percent/Second", "KiloBytes"],
}
# What nats-sinks refuses and we take, as docs/compatibility.md lists.
WIDER = [
    ("syslog", "structured_data_id", "a@32473"),
    ("cloudwatch", "region", "eusc-de-east-1"),
    ("otlp", "protocol", "http_protobuf"),
    ("azure_monitor", "endpoint", "https://a.test"),
    ("oci_monitoring", "endpoint", "https://a.test"),
]


def values(key: str, schema: dict) -> list:
    schema = next(form for form in schema.get("anyOf", [schema]) if form.get("type") != "null")
    if "enum" in schema or "const" in schema:
        return [*schema.get("enum", [schema.get("const")]), "other", False, 2]
    if schema["type"] == "boolean":
        return [True, False, "yes", 2]
    if schema["type"] in ("integer", "number"):
        low, high = schema.get("minimum", 0), schema["maximum"]
        return [low - 1, low, low + 0.5, str(high), high + 1]
    texts = [*SPECIAL.get(key, []), *WORDS]
    if schema["type"] == "array":
        return ["a", *([text] for text in texts)]
    if schema["type"] == "string":
        return [1, *texts, *("a" * length for length in sorted(LENGTHS))]
    texts += [*NAMES, "a" * 129, "a" * 257]
    pairs = [{text: "a"} for text in texts] + [{"a": text} for text in texts]
    return [{}, {"a": "b", "A": "b"}, {f"a{n}": "b" for n in range(11)}, *pairs]


def mutations(schema: dict, path: tuple = ()) -> Iterator[tuple[tuple, object]]:
    yield (*path, "unknown"), 1
    for key, field in schema["properties"].items():
        yield from (((*path, key), value) for value in (None, ABSENT))
        for holder, steps in ((field, (key,)), (field.get("items", {}), (key, 0))):
            if "$ref" in holder:
                yield from mutations(SCHEMA["$defs"][holder["$ref"].split("/")[-1]], path + steps)
                break
        else:
            yield from (((*path, key), value) for value in values(key, field))


def mutated(policy: dict, path: tuple, value: object) -> dict:
    """A policy that holds only the top-level key of the path."""
    part = copy.deepcopy({key: policy[key] for key in path[:1] if key in policy})
    place = part
    for step in path[:-1]:
        place = place[step]
    place[path[-1]] = value
    if value is ABSENT:
        del place[path[-1]]
    return part


def reference_form(policy: dict) -> dict | None:
    try:
        return ObservabilityPolicy.model_validate(policy).model_dump(mode="json", exclude_none=True)
    except Exception:
        return None


def differences(bench: Bench, round_: list[tuple[tuple, object, dict]]) -> Iterator[str]:
    """One mutation of each top-level key at once: we name every fault, with its path."""

    def show(parts):
        merged = {key: value for part in parts for key, value in part.items()}
        bench.files["POLICY"].write_text(json.dumps(merged))
        return bench.candidate("show-effective-policy POLICY")

    refused = set(re.findall(r"json:\d+:\d+: (\w+)", show(part for *_, part in round_).stderr))
    taken = show(part for path, _, part in round_ if path[0] not in refused).expect(0)
    for path, value, part in round_:
        want, key = reference_form(part), path[0].replace("schema", "schema_id")
        if (want is None) != (path[0] in refused):
            yield f"{path}={value!r:.30}: nats-sinks {'takes' if want else 'refuses'} it"
        elif want and (
            found := difference(want[key], json.loads(taken.stdout)[key], {}, key, True)
        ):
            yield f"{path}={value!r:.30}: {found}"


def check_mutations(bench: Bench) -> None:
    policy, by_key = bench.reset(), {}
    for path, value in mutations(SCHEMA):
        by_key.setdefault(path[0], []).append((path, value, mutated(policy, path, value)))
    found = [
        problem
        for round_ in itertools.zip_longest(*by_key.values())
        for problem in differences(bench, [case for case in round_ if case])
    ]
    total = sum(map(len, by_key.values()))
    require(total > 2000, f"only {total} mutations")
    require(not found, f"{len(found)} of {total} differ: {'; '.join(found)}")


def check_generated(bench: Bench) -> None:
    config = {
        "nats": {"stream": "S", "consumer": "c", "subject": "z.>"},
        "metrics": {"namespace": "own"},
        "message_metadata": {"rules": [{"subject": "z.m", "priority": "a"}]},
        "encryption": {"rules": [{"subject": "z.e", "enabled": False}]},
        "sink": {
            "type": "oracle",
            "dsn": "a",
            "user": "u",
            "password_env": "P",
            "table_routes": [{"subject": "z.t", "table": "U"}],
        },
    }
    bench.files["SNAPSHOT"].write_text(json.dumps(config))
    line, made = "init-prometheus-policy SNAPSHOT POLICY --output-file a.prom", []
    for side in (bench.reference, bench.candidate):
        side(line).expect(2)
        side(f"{line} --overwrite").expect(0)
        made.append(
            [json.loads(bench.files["POLICY"].read_text()), bench.files["POLICY"].stat().st_mode]
        )
    assert_same(*made, exact=True)
    bench.reference("validate-policy POLICY").expect(0)


def run(options, scratch, report: Report) -> None:
    with open_bench(options, scratch) as bench:
        with report.check("mutations"):
            check_mutations(bench)
        with report.check("wider"):
            for section, key, value in WIDER:
                bench.reset(**{section: {key: value}})
                bench.reference("validate-policy POLICY").expect(2)
                bench.candidate("validate-policy POLICY").expect(0)
        with report.check("example"):
            example = next(obtain("nats-sinks-examples").rglob("observability.prometheus.json"))
            assert_same(
                *(
                    json.loads(ran.expect(0).stdout)
                    for ran in bench.both(f"show-effective-policy {example}")
                ),
                exact=True,
            )
        with report.check("init-prometheus-policy"):
            check_generated(bench)
        bench.reset()
        lines = [
            "validate-policy POLICY",
            "validate-policy absent",
            "show-effective-policy POLICY -f summary",
        ]
        lines += [
            f"list-subjects POLICY -f {form}"
            for form in ("table", "json", "shell", "names --enabled-only")
        ]
        for line in lines:
            with report.check(line):
                assert_same(*(ran.stdout for ran in bench.both(line)))
        with report.check("list-subjects/quoting"):
            bench.reset(subjects=[{"subject": subject} for subject in ("a.>", "*", "a-b.*.c")])
            want, got = bench.both("list-subjects POLICY -f shell")
            assert_same(want.stdout.replace("a.>", "'a.>'"), got.stdout)
        for form in ("names", "shell"):
            with report.check(f"list-metrics -f {form}"):
                assert_same(
                    *(sorted(ran.stdout.split()) for ran in bench.both(f"list-metrics -f {form}"))
                )
        with report.check("list-metrics -f json"):
            lists = (
                without(json.loads(ran.stdout), "description")
                for ran in bench.both("list-metrics -f json")
            )
            assert_same(
                *(sorted(items, key=lambda item: item["name"]) for items in lists), exact=True
            )
        for mode in ("basic", "none"):
            with report.check(f"grafana-alloy-config/{mode}"):
                bench.reset(grafana_alloy={"upstream_auth_mode": mode})
                assert_same(
                    *(
                        re.sub(r"(?m)^//.*\n", "", ran.expect(0).stdout)
                        for ran in bench.both("grafana-alloy-config POLICY")
                    )
                )
