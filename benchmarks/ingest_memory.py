#!/usr/bin/env python3
"""Load N messages with `ingest`, and report the rate and the peak memory.

    ingest_memory.py BINARY --server NATS_SERVER [-n 100000 1000000] [--size 256] [-- FLAG ...]

For each N it fills a stream on a server of its own, loads it into a new DuckDB file, and prints
one JSON line. The clock runs for the whole process. Flags after `--` go to `ingest`, such as
`--incremental-strategy merge`. DuckDB's library is found as usual; `scripts/obtain duckdb` prints
a value for DUCKDB_LIBRARY.

Linux, standard library only.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from drain import Nats, fill


def listening_url(log: Path, server: subprocess.Popen[bytes]) -> str:
    while "Server is ready" not in log.read_text():
        if server.poll() is not None:
            raise SystemExit(log.read_text())
        time.sleep(0.05)
    return "nats://" + re.findall(r"client connections on (\S+)", log.read_text())[0]


def measure(binary: str, url: str, count: int, flags: list[str]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "events.duckdb")
        command = [binary, "ingest", "--source-uri", url, "--source-table", "EVENTS"]
        command += ["--dest-uri", f"duckdb:///{file}", "--progress", "json", *flags]
        started = time.monotonic()
        run = subprocess.Popen(command, stdout=subprocess.PIPE)
        output = run.stdout.read() if run.stdout else b""
        _, status, usage = os.wait4(run.pid, 0)
        seconds = time.monotonic() - started
        if status != 0 or json.loads(output.splitlines()[-1])["messages"] != count:
            raise SystemExit(f"ingest did not load {count} messages")
        return {
            "messages": count,
            "seconds": round(seconds, 2),
            "messages_per_second": round(count / seconds),
            "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 2),
            "peak_rss_mib": round(usage.ru_maxrss / 1024),
            "file_mib": round(sum(path.stat().st_size for path in Path(folder).iterdir()) / 2**20),
        }


def main() -> None:
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--server", required=True)
    parser.add_argument("-n", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--size", type=int, default=256)
    options, flags = parser.parse_args(sys.argv[1:split]), sys.argv[split + 1 :]
    with tempfile.TemporaryDirectory() as store:
        log = Path(store, "log")
        log.touch()
        command = [options.server, "-js", "-a", "127.0.0.1", "-p", "-1", "-sd", store, "-l", log]
        server = subprocess.Popen(command)
        try:
            url = listening_url(log, server)
            for count in options.n:
                fill(Nats(url), "EVENTS", "events.>", count, options.size)
                print(json.dumps(measure(options.binary, url, count, flags)), flush=True)
        finally:
            server.terminate()
            server.wait()


if __name__ == "__main__":
    main()
