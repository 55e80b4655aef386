"""The stored formats: a sink that writes each, and where their fixtures are."""

import base64
import json
import os
from pathlib import Path
from typing import Any

from harness.broker import STREAM
from harness.processes import until
from harness.rig import Rig
from harness.verdicts import Abort

FIXTURES = Path(__file__).parents[2] / "formats"
DUMMY_KEY = base64.b64encode(bytes(range(32))).decode()
PUBLIC_KEY = "A6EHv/POEL4dcN0Y50vAmWfk1jCbpQ1fHdyGZBJVMbg="  # of DUMMY_KEY as an Ed25519 seed
TOTAL = [{"name": "total", "from": "$.total", "type": "decimal(12,2)"}]
TABLE = {"table": "events", "auto_create": True, "fields": TOTAL, "mode": "insert"}
# A replay's consumer is named after its sink's config, so this path is relative to the rig.
REPLAYED = "replayed"


def sinks(folder: Path) -> dict[str, dict[str, Any]]:
    """Each writes into the part of `folder` that has its name."""

    def archive(name: str, **settings: Any) -> dict[str, Any]:
        url = (folder / name).as_uri()
        return {name: {"type": "archive", "url": url, "fields": TOTAL} | settings}

    def sqlite(name: str, **settings: Any) -> dict[str, Any]:
        path = str(folder / name / "events.db")
        return {name: {"type": "sqlite", "path": path} | TABLE | settings}

    keys = [
        {"name": "seq", "from": "stream_sequence", "type": "integer"},
        {"name": "id", "from": "$.id", "type": "text"},
    ]
    terms = ["bucket(2, seq)", "day(timestamp)"]
    own = {"event_columns": [], "fields": keys + TOTAL}
    encryption = {"enabled": True, "key_id": "dummy", "key_b64": DUMMY_KEY}
    return {
        "file": {"type": "file", "directory": str(folder / "file")},
        "spool": {"type": "spool", "directory": str(folder / "spool"), "encryption": encryption},
        **archive("archive-jsonl", format="jsonl"),
        **archive("archive-parquet", format="parquet"),
        **archive("archive-by-data", fields=[*keys, "auto"], partition_by=terms),
        **sqlite("sqlite"),
        **sqlite("own-keyless", **own),
        **sqlite("own-keyed", **own, mode="upsert", upsert_key=["seq"]),
        "review": {"type": "review_package", "enabled": True, "directory": str(folder / "review")},
    }


def stream_folder(rig: Rig) -> Path:
    return rig.root / "jetstream" / "jetstream" / "$G" / "streams" / STREAM


def save_config(rig: Rig, name: str, sink: dict[str, Any], **sections: Any) -> Path:
    """With a consumer of its own, which reads the stream from its start."""
    nats = rig.config["nats"] | {"consumer": name}
    path = rig.root / f"{name}.json"
    path.write_text(json.dumps(rig.config | {"nats": nats, "sink": sink} | sections))
    return path


def signed_configs(rig: Rig, folder: Path) -> dict[Path, Path]:
    """The config for each store in `folder`, with custody and a ledger of its own."""
    os.environ["LEDGER_KEY"] = DUMMY_KEY

    def save(name: str, sink: dict[str, Any]) -> Path:
        ledger = {"directory": str(folder / "ledgers" / name), "signing_key_b64_env": "LEDGER_KEY"}
        return save_config(rig, name, sink, custody={"enabled": True, "ledger": ledger})

    return {folder / name: save(name, sink) for name, sink in sinks(folder).items()}


def replay_command(rig: Rig) -> list[str]:
    config = save_config(rig, "replay", {"type": "file", "directory": REPLAYED})
    return [rig.sink_bin, "replay", str(config), "--start-sequence", "1", "--execute"]


async def succeed(rig: Rig, *argv: object) -> str:
    process = rig.children.spawn([str(part) for part in argv], "command")
    if not await until(lambda: process.status is not None, 30) or process.status:
        raise Abort(f"{argv[1]} failed: {process.last_line()}")
    return process.log.read_text()
