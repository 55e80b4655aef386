"""An Iceberg table on the local disk, filled by the archive and by ingestr.

Both catalogs are SQLite. The archive reaches its own through the tests' REST front, and ingestr
opens its own directly. ingestr appends, as the archive does. Its default, a merge, writes equality
deletes, which pyiceberg cannot count.
"""

import json
import os
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import drain
from kit.processes import background
from kit.report import require
from kit.servers import HOST
from lab import ROOT, TIMEOUT_SECONDS, Command, Lab, Sample, obtain

TESTS = ROOT / "tests/iceberg"
PULL = "pull"


def contenders(lab: Lab, count: int, size: int) -> dict[str, Callable[[], Sample]]:
    stream = lab.stream(count, size)
    python = ["env", f"PYTHONPATH={obtain('pyiceberg')}", sys.executable]
    ingestr = ["env", "INGESTR_DISABLE_TELEMETRY=true", obtain("ingestr")]

    def expect_all(folder: Path, catalog: dict[str, str]) -> None:
        found = json.loads(lab.call(*python, TESTS / "engine.py", json.dumps(catalog), "count"))
        require(found["count"] == count, f"{found['count']} of {count} messages were stored")
        shutil.rmtree(folder)

    def ours() -> Sample:
        folder = lab.folder()
        command = [*python, TESTS / "catalog.py", folder]
        with background(command, lab.folder()) as server:
            server.wait_for(lambda: "serving " in server.log.read_text(), "its port", 60)
            url = server.log.read_text().split()[-1]
            table = {"catalog": url, "table": "shop.orders", "allow_http_for_local_testing": True}
            sink = {"type": "archive", "url": (folder / "orders").as_uri(), "iceberg": table}
            config = lab.save({"nats": {**lab.source(stream), "consumer": PULL}, "sink": sink})
            sample = time_drain(lab, stream, count, [lab.ours, "run", config])
            expect_all(folder, {"uri": url})
        return sample

    def theirs() -> Sample:
        folder = lab.folder()
        consumer = {"durable_name": PULL, "ack_policy": "explicit", "filter_subject": f"{stream}.*"}
        consumer |= {"ack_wait": 300 * 10**9, "max_ack_pending": 100_000}
        request = {"stream_name": stream, "config": consumer}
        lab.nats().api(f"CONSUMER.DURABLE.CREATE.{stream}.{PULL}", request)
        source = f"nats://{HOST}:{lab.nats_port}?subject={stream}.*&consumer={PULL}"
        source += "&batch_size=10000&batch_timeout=0.5"
        into = f"iceberg+sqlite://{folder}/catalog.db?warehouse_path={folder}/warehouse"
        command = [*ingestr, "ingest", "--source-uri", source, "--source-table", stream]
        command += ["--dest-uri", into, "--dest-table", "shop.orders", "--yes", "--progress", "log"]
        command += ["--stream", "--flush-interval", "1s", "--flush-records", "50000"]
        command += ["--incremental-strategy", "append"]
        sample = time_drain(lab, stream, count, command)
        newest = max(folder.glob("warehouse/shop.db/orders/metadata/*.metadata.json"))
        expect_all(folder, {"metadata": str(newest)})
        return sample

    return {"nats-sink": ours, "ingestr": theirs}


def time_drain(lab: Lab, stream: str, count: int, command: Command) -> Sample:
    """From the first delivery to the last ACK, because ingestr's consumer is made ahead."""
    nats, path, first = lab.nats(), f"{stream}.{PULL}", None
    os.sync()
    with ExitStack() as stack:
        stack.callback(nats.api, f"CONSUMER.DELETE.{path}")
        program, deadline = lab.start(stack, command), time.monotonic() + TIMEOUT_SECONDS
        while program.process.poll() is None and time.monotonic() < deadline:
            info, now = nats.api(f"CONSUMER.INFO.{path}"), time.monotonic()
            if first and info["ack_floor"]["stream_seq"] == count:
                rss_mib = drain.peak_rss_mib(program.process.pid)
                return {"rate": count / (now - first), "rss_mib": rss_mib}
            if not first and info.get("delivered", {}).get("stream_seq"):
                first = now
            time.sleep(0.02)
        raise program.failure("did not drain the stream")
