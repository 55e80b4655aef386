#!/usr/bin/env python3
"""Measure what the ledger costs the file sink, and the time and memory that `verify` takes.

    custody.py BINARY --server NATS_SERVER [--files 50000] [--repeat 5] [--archived 1000000]
               [--size 256] [--format jsonl|parquet]

First it drains --files messages into the file sink with custody on, with and without the ledger
in turn, and prints the median rates. Then it archives --archived messages with the ledger, and
runs `verify` with each set of checks. A count of 0 skips its part. Each result is one JSON line.
It starts a server of its own, and writes under TMPDIR, which should be the disk to measure.

It needs Linux, and the Python of `scripts/obtain venv`.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from drain import Nats, drain, fill

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests/conformance"))
from kit.servers import HOST, nats_server

Json = dict[str, Any]


def config_for(url: str, sink: Json, ledger: Path | None) -> Json:
    custody: Json = {"enabled": True}
    if ledger:
        custody["ledger"] = {"directory": str(ledger), "signing_key_b64_env": "LEDGER_KEY"}
    nats = {"url": url, "stream": "EVENTS", "consumer": "custody", "subject": "events.>"}
    return {"nats": nats, "sink": sink, "custody": custody}


def ledger_cost(options: argparse.Namespace, url: str) -> None:
    nats = Nats(url)
    fill(nats, "EVENTS", "events.>", options.files, options.size)
    rates: dict[str, list[float]] = {"without": [], "with": []}
    # Deleting a run's files would slow the next run, so all stay until the end.
    with tempfile.TemporaryDirectory() as root:
        for turn in range(options.repeat):
            for name in sorted(rates, reverse=turn % 2 == 1):
                folder = Path(root, f"{name}-{turn}")
                sink = {"type": "file", "directory": str(folder / "out")}
                config = config_for(url, sink, folder / "ledger" if name == "with" else None)
                os.sync()
                run = drain(nats, options.binary, config, options.files, {}, timeout=900)
                rates[name].append(run["rate"])
    cost = 1 - statistics.median(rates["with"]) / statistics.median(rates["without"])
    print(json.dumps({"ledger_cost_percent": round(100 * cost, 1), "rates": rates}), flush=True)


def timed_verify(command: list[str], counted: list[str], count: int) -> Json:
    started = time.monotonic()
    run = subprocess.Popen([*command, "--json"], stdout=subprocess.PIPE)
    output = run.stdout.read() if run.stdout else b""
    _, status, usage = os.wait4(run.pid, 0)
    seconds = time.monotonic() - started
    if status != 0 or any(json.loads(output)["counts"][key] != count for key in counted):
        raise SystemExit(f"verify did not pass {count} records: {output[-2000:]!r}")
    return {
        "checks": counted,
        "records": count,
        "seconds": round(seconds, 1),
        "peak_rss_mib": round(usage.ru_maxrss / 1024),
    }


def verify_archive(options: argparse.Namespace, url: str, public_key: str) -> None:
    fill(Nats(url), "EVENTS", "events.>", options.archived, options.size)
    with tempfile.TemporaryDirectory() as folder:
        sink = {"type": "archive", "url": f"file://{folder}/out", "format": options.format}
        path = Path(folder, "config.json")
        path.write_text(json.dumps(config_for(url, sink, Path(folder, "ledger"))))
        command = [options.binary, "run", str(path), "--until-drained", "--log-level", "ERROR"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        signed = ["--public-key", public_key]
        for flags, counted in [
            ([], ["verified"]),
            (signed, ["verified", "signed"]),
            ([*signed, "--against-stream"], ["verified", "signed", "matched"]),
        ]:
            command = [options.binary, "verify", str(path), *flags]
            print(json.dumps(timed_verify(command, counted, options.archived)), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--server", required=True)
    parser.add_argument("--files", type=int, default=50_000)
    parser.add_argument("--repeat", type=int, default=5)
    parser.add_argument("--archived", type=int, default=1_000_000)
    parser.add_argument("--size", type=int, default=256)
    parser.add_argument("--format", default="jsonl")
    options = parser.parse_args()
    keys = json.loads(subprocess.check_output([options.binary, "keygen", "--type", "ed25519"]))
    os.environ["LEDGER_KEY"] = keys["key_b64"]
    with tempfile.TemporaryDirectory() as store, nats_server(options.server, Path(store)) as port:
        url = f"nats://{HOST}:{port}"
        if options.files:
            ledger_cost(options, url)
        if options.archived:
            verify_archive(options, url, keys["public_key_b64"])


if __name__ == "__main__":
    main()
