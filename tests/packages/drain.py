"""drain.py BIN_FOLDER NATS_SERVER: the three installed commands do their jobs on a real stream.

`scripts/package --check` runs it, with the conformance kit on PYTHONPATH.
"""

import json
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from kit.jetstream import JetStream
from kit.messages import Message
from kit.processes import run_once
from kit.servers import HOST, nats_server

ORDERS = [{"id": number} for number in range(200)]


def drain(bin_folder: Path, home: Path, port: int, client: JetStream) -> None:
    def call(program: str, *arguments: str) -> str:
        ran = run_once([program, *arguments], home, {"PATH": str(bin_folder)}, timeout=120)
        assert ran.returncode == 0, f"{program} exited with {ran.returncode}: {ran.stderr}"
        return ran.stdout

    client.replace_stream("ORDERS", "orders.>")
    for order in ORDERS:
        client.publish(Message("orders.new", json.dumps(order).encode()))
    url = f"nats://{HOST}:{port}"
    config = {
        "nats": {"url": url, "stream": "ORDERS", "consumer": "files", "subject": "orders.>"},
        "sink": {"type": "file", "directory": "out"},
        "metrics": {"enabled": True, "snapshot_file": "metrics.json"},
    }
    (home / "config.json").write_text(json.dumps(config))

    call("nats-sink", "run", "--until-drained", "config.json")
    stored = [json.loads(path.read_text()) for path in sorted(home.glob("out/*/*.json"))]
    assert [record["payload"] for record in stored] == ORDERS
    consumer = client.api("CONSUMER.INFO.ORDERS.files")
    assert consumer["ack_floor"]["stream_seq"] == len(ORDERS), consumer

    written = call("nats-sink-metrics", "get", "metrics.json", "messages_written_total")
    assert int(written) == len(ORDERS), written
    call("nats-sink-observe", "init-prometheus-policy", "config.json", "policy.json")
    call("nats-sink-observe", "validate-policy", "policy.json")

    source = ["--source-uri", url, "--source-table", "ORDERS"]
    call("nats-sink", "ingest", *source, "--dest-uri=sqlite:///orders.db", "--dest-table=orders")
    with closing(sqlite3.connect(home / "orders.db")) as database:
        assert database.execute("SELECT count(*) FROM orders").fetchone() == (len(ORDERS),)
    print(f"{bin_folder} drained {len(ORDERS)} messages into files and into a table")


def main() -> None:
    bin_folder, server = map(Path, sys.argv[1:])
    with (
        tempfile.TemporaryDirectory() as home,
        nats_server(server, Path(home)) as port,
        closing(JetStream(port)) as client,
    ):
        drain(bin_folder, Path(home), port, client)


if __name__ == "__main__":
    main()
