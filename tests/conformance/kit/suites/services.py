"""Our exports, as the receiving services' own code reads them."""

import base64
import hashlib
import json
import re
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import boto3
from botocore.config import Config
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from kit.compare import assert_same
from kit.processes import ACCESS_KEY, SECRET_KEY, background, last_words, run_once
from kit.receiver import Request
from kit.report import Report, require
from kit.servers import HOST, answers, free_port
from kit.sharing import Bench, Reply, obtain, open_bench, snapshot

PEM = serialization.Encoding.PEM
KEY = rsa.generate_private_key(65537, 2048)
OCI_EXPORT = "oci-monitoring-export SNAPSHOT POLICY"
PASS_PHRASE = "a dummy: x=1"
LOCKING_COMMANDS = (
    "rsa -traditional -aes128",
    "rsa -traditional -aes192",
    "rsa -traditional -des3",
    "pkcs8 -topk8 -v2 des3 -v2prf hmacWithSHA1",
)
SIGNED = {"date", "(request-target)", "host", "content-length", "content-type", "x-content-sha256"}


def key_pem(form=serialization.PrivateFormat.PKCS8) -> bytes:
    return KEY.private_bytes(PEM, form, serialization.NoEncryption())


def judge(bench: Bench, line: str) -> str:
    script = Path(__file__).parents[1] / "judges.py"
    python = obtain("venv", "services") / "bin/python"
    result = run_once([python, "-P", script, *bench.arguments(line)], bench.scratch, bench.env, 180)
    require(result.returncode == 0, last_words(result.stderr))
    return result.stdout


def check_otlp(bench: Bench) -> None:
    content = snapshot(extra_metrics=[{"name": "start_epoch_seconds", "kind": "gauge", "value": 5}])
    for command, section in (
        ("otlp", "otlp"),
        ("elastic", "elastic"),
        ("grafana-alloy", "grafana_alloy"),
    ):
        for protocol, kind in (("http_json", "json"), ("http_protobuf", "x-protobuf")):
            bench.reset(content, **{section: {"protocol": protocol}})
            (request,) = bench.candidate(f"{command}-export SNAPSHOT POLICY").expect(0).requests
            assert_same(f"application/{kind}", request.headers["content-type"])
            (bench.scratch / protocol).write_bytes(request.body)
        decoded = judge(bench, "otlp http_json http_protobuf")
        require(decoded.count("asDouble") == 9, "points are missing")


def check_cloudwatch(bench: Bench) -> None:
    port = free_port()
    url = f"http://{HOST}:{port}"
    command = [obtain("venv", "services") / "bin/moto_server", "-H", HOST, "-p", str(port)]
    with background(command, bench.scratch) as moto:
        moto.wait_for(lambda: answers(port, b"GET /moto-api/ HTTP/1.0\r\n\r\n"), "its port", 120)
        bench.reset(cloudwatch={"timeout_seconds": 60})
        bench.candidate(
            "cloudwatch-export SNAPSHOT POLICY", AWS_ENDPOINT_URL_CLOUDWATCH=url
        ).expect(0)
        session = boto3.Session(ACCESS_KEY, SECRET_KEY, region_name="eu-west-1")
        client = session.client("cloudwatch", endpoint_url=url, config=Config(proxies={}))
        require(
            len(client.list_metrics(Namespace="nats-sinks/metrics")["Metrics"]) == 9,
            "metrics are missing",
        )
        taken = datetime.fromtimestamp(bench.snapshot["generated_at_epoch_seconds"], UTC)
        dimensions = {"env": "x", "subject_family": "orders", "zone": "b"}
        points = client.get_metric_statistics(
            Namespace="nats-sinks/metrics",
            MetricName="kit_messages_acked_total",
            Dimensions=[{"Name": name, "Value": value} for name, value in dimensions.items()],
            StartTime=taken - timedelta(seconds=5),
            EndTime=taken + timedelta(seconds=5),
            Period=10,
            Statistics=["Sum"],
        )
        assert_same([4.0], [point["Sum"] for point in points["Datapoints"]])


def check_rsyslog(bench: Bench) -> None:
    root, port, parsed = obtain("rsyslog"), free_port(), bench.scratch / "parsed"
    fields = "protocol-version syslogfacility-text syslogseverity-text app-name msgid $!rfc5424-sd"
    template = " ".join(f"%{field}%" for field in fields.split())
    (bench.scratch / "rsyslog.conf").write_text(
        'module(load="imudp") module(load="mmpstrucdata")\n'
        f'input(type="imudp" address="{HOST}" port="{port}")\n'
        f'template(name="t" type="string" string="{template}\\n")\n'
        f'action(type="mmpstrucdata") action(type="omfile" file="{parsed}" template="t")\n'
    )
    modules = next(root.glob("usr/lib/*/rsyslog/imudp.so")).parent
    command = [
        root / "usr/sbin/rsyslogd",
        "-n",
        "-iNONE",
        "-M",
        modules,
        "-f",
        bench.scratch / "rsyslog.conf",
    ]
    bench.reset(syslog={"port": port, "structured_data_id": "sink@32473"})

    def family_lines() -> list[str]:
        # Datagrams are lost until it listens.
        bench.candidate("syslog-export SNAPSHOT POLICY").expect(0)
        return re.findall(r".*subject_family.*\n", parsed.read_text()) if parsed.exists() else []

    with background(command, bench.scratch) as rsyslog:
        rsyslog.wait_for(family_lines, "a parsed message", 60)
        *header, data = family_lines()[0].split(" ", 5)
    assert_same(["1", "cron", "notice", "nats-sinks", "metrics"], header)
    row = {"metric": "messages_acked_total", "value": "4", "label_subject_family": "orders"}
    assert_same({"sink@32473": row}, json.loads(data))


def verified_key_id(request: Request, public_key, signed: set[str] = SIGNED) -> str:
    parts = dict(re.findall(r'(\w+)="([^"]*)"', request.headers["authorization"]))
    names = parts["headers"].split()
    require(set(names) == signed and parts["algorithm"] == "rsa-sha256", str(names))
    digest = base64.b64encode(hashlib.sha256(request.body).digest()).decode()
    require(request.headers["x-content-sha256"] == digest, "the digest is not the body's")
    values = {**request.headers, "(request-target)": f"{request.method.lower()} {request.path}"}
    text = "\n".join(f"{name}: {values[name]}" for name in names).encode()
    public_key.verify(
        base64.b64decode(parts["signature"]), text, padding.PKCS1v15(), hashes.SHA256()
    )
    return parts["keyId"]


def check_oci_api_key(bench: Bench) -> None:
    key, config = bench.scratch / "key.pem", bench.scratch / "oci"
    key.write_bytes(key_pem() + b"OCI_API_KEY\n")
    config.write_text(
        "[DEFAULT]\ntenancy=ocid1.tenancy.oc1..t\nuser=ocid1.user.oc1..x\n"
        "region=eu-frankfurt-1\n"
        "[own]\n# mine\nuser = ocid1.user.oc1..u\n"
        f"fingerprint={':'.join(['ab'] * 16)}\nkey_file={key}\n"
    )
    settings = {"auth_mode": "config_file", "config_file": str(config), "profile": "own"}
    bench.reset(oci_monitoring=settings)
    bench.script(Reply(200, {"failedMetricsCount": 0, "failedMetrics": []}))
    judge(bench, f"oci SNAPSHOT POLICY {bench.url}")
    want = bench.ran(0)
    bench.reset(
        bench.snapshot, oci_monitoring={**settings, "endpoint": bench.url, "max_retries": 2}
    )

    def describe(request: Request) -> list:
        body = json.loads(request.body)
        for datum in body["metricData"]:
            point = datum["datapoints"][0]
            point["timestamp"] = datetime.fromisoformat(point["timestamp"]).timestamp()
        return [request.path, verified_key_id(request, KEY.public_key()), body]

    got = bench.candidate(OCI_EXPORT).expect(0)
    require(len(got.requests) == 3, "requests are missing")
    assert_same(
        *([describe(request) for request in ran.requests] for ran in (want, got)), exact=True
    )
    bench.script(Reply(200, {"failedMetricsCount": 1}))
    require(
        len(bench.candidate(OCI_EXPORT).expect(3).requests) == 1,
        "a partial rejection was sent again",
    )
    check_pass_phrases(bench, key, config)


def check_pass_phrases(bench: Bench, key: Path, config: Path) -> None:
    forms = serialization.PrivateFormat.PKCS8, serialization.PrivateFormat.TraditionalOpenSSL
    locked = serialization.BestAvailableEncryption(PASS_PHRASE.encode())
    keys = [KEY.private_bytes(PEM, form, locked) for form in forms]
    for line in LOCKING_COMMANDS:
        command = ["openssl", *line.split(), "-passout", f"pass:{PASS_PHRASE}"]
        keys.append(subprocess.check_output(command, input=key_pem(), stderr=subprocess.DEVNULL))
    profile = config.read_text()
    for pem in keys:
        key.write_bytes(pem.replace(b"\n", b"\r\n") + b"OCI_API_KEY")
        for setting in ("", "pass_phrase=wrong-dummy"):
            config.write_text(profile + setting)
            said = bench.candidate(OCI_EXPORT).expect(2).stderr
            require("pass phrase" in said and "dummy" not in said, said)
        config.write_text(f"{profile}pass_phrase = {PASS_PHRASE}\n")
        bench.script(Reply(200, {"failedMetricsCount": 0}))
        verified_key_id(bench.candidate(OCI_EXPORT).expect(0).requests[0], KEY.public_key())


def check_oci_resource_principal(bench: Bench) -> None:
    (bench.scratch / "token").write_text("session\n")
    bench.reset(oci_monitoring={"auth_mode": "resource_principal", "endpoint": bench.url})
    refused = bench.candidate(OCI_EXPORT, OCI_RESOURCE_PRINCIPAL_VERSION="1.1").expect(2)
    require("must be 2.2" in refused.stderr, refused.stderr)
    got = bench.candidate(
        OCI_EXPORT,
        OCI_RESOURCE_PRINCIPAL_VERSION="2.2",
        OCI_RESOURCE_PRINCIPAL_RPST=str(bench.scratch / "token"),
        OCI_RESOURCE_PRINCIPAL_PRIVATE_PEM=key_pem().decode(),
    )
    assert_same("ST$session", verified_key_id(got.expect(0).requests[0], KEY.public_key()))


def check_oci_instance_principal(bench: Bench) -> None:
    unit = x509.NameAttribute(
        x509.NameOID.ORGANIZATIONAL_UNIT_NAME, "opc-tenant:ocid1.tenancy.oc1..t"
    )
    name, now = x509.Name([unit]), datetime.now(UTC)
    builder = x509.CertificateBuilder(name, name, KEY.public_key(), 1, now, now + timedelta(days=1))
    certificate = builder.sign(KEY, hashes.SHA256())
    pages = {
        "/identity/cert.pem": certificate.public_bytes(PEM),
        "/identity/intermediate.pem": certificate.public_bytes(PEM),
        "/identity/key.pem": key_pem(serialization.PrivateFormat.TraditionalOpenSSL),
        "/v1/x509": {"token": "session"},
    }
    bench.reset(oci_monitoring={"endpoint": bench.url})
    bench.answer(lambda request: Reply(200, pages.get(request.path, b"")))
    trade, *posts = (
        r for r in bench.candidate(OCI_EXPORT).expect(0).requests if r.method == "POST"
    )
    fingerprint = certificate.fingerprint(hashes.SHA1()).hex(":").upper()
    key_id = verified_key_id(trade, KEY.public_key(), SIGNED - {"host"})
    assert_same(f"ocid1.tenancy.oc1..t/fed-x509/{fingerprint}", key_id)
    offer = json.loads(trade.body)
    der = base64.b64encode(certificate.public_bytes(serialization.Encoding.DER)).decode()
    assert_same({"certificate": der, "intermediateCertificates": [der]}, offer)
    session_key = serialization.load_der_public_key(base64.b64decode(offer["publicKey"]))
    assert_same(["ST$session"] * 3, [verified_key_id(post, session_key) for post in posts])


def run(options, scratch, report: Report) -> None:
    with open_bench(options, scratch) as bench:
        for check in (
            check_otlp,
            check_cloudwatch,
            check_oci_api_key,
            check_oci_resource_principal,
            check_oci_instance_principal,
        ):
            with report.check(check.__name__.removeprefix("check_").replace("_", "-")):
                check(bench)
        # Last, and outside its check, because a system without it skips the rest of the suite.
        obtain("rsyslog")
        with report.check("rsyslog"):
            check_rsyslog(bench)
