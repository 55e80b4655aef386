"""What is measured. A case has contenders, which take turns, and each turn gives a sample."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import drain
import iceberg
import stages
from destinations import (
    S3,
    UPSERTS,
    Archive,
    Clickhouse,
    Destination,
    Duckdb,
    Files,
    Http,
    Mysql,
    Postgres,
    Sqlite,
)
from kit.keys import encryption
from kit.servers import HOST, free_port
from lab import CONSUMER, Lab, Sample, obtain

Contenders = dict[str, Callable[[], Sample]]

ROUND_TRIP_MS = 20
IDLE_SECONDS = 2
MOST_BYTES = 512_000_000


@dataclass(frozen=True)
class Load:
    size: int
    scale: float

    def count(self, at_256_bytes: int) -> int:
        """Fewer of larger messages. Whole batches, or nats-sinks waits for the last to fill."""
        count = min(at_256_bytes * 8448 / (self.size + 8192), MOST_BYTES / self.size) * self.scale
        return max(2, round(count / 100)) * 100


@dataclass(frozen=True)
class Case:
    title: str
    prepare: Callable[[Lab, Load], Contenders]
    # For a case outside the table of rates: the figures to show, with their units.
    figures: dict[str, str] = field(default_factory=dict)
    most_rounds: int | None = None


def run(lab: Lab, program: Path, into: Destination, count: int, size: int, **more: dict) -> Sample:
    stream = lab.stream(count, size)
    config = lab.save({"nats": lab.source(stream), "sink": into.empty(), **more})
    sample = lab.time_drain(stream, count, [program, "run", config])
    into.expect(count)
    return sample


def ceiling(of: Destination, count: int, size: int) -> Sample:
    os.sync()
    return {"rate": count / of.write_alone(count, size)}


def sink(
    title: str,
    make: Callable[[Lab], Destination],
    ours: int,
    peers: int = 0,
    make_peers: Callable[[Lab], Destination] | None = None,
    **sections: dict,
) -> Case:
    """`make_peers` is for a destination, or a setting, that nats-sinks lacks."""

    def prepare(lab: Lab, load: Load) -> Contenders:
        into, count = make(lab), load.count(ours)
        theirs = make_peers(lab) if make_peers else into
        peer = partial(run, lab, lab.peer, theirs, load.count(peers), load.size, **sections)
        return {
            **({"peer": peer} if peers else {}),
            "ours": partial(run, lab, lab.ours, into, count, load.size, **sections),
            "ceiling": partial(ceiling, into, count, load.size),
        }

    return Case(title, prepare)


def ingest(lab: Lab, count: int, size: int, streaming: bool = False) -> Sample:
    lab.env["DUCKDB_LIBRARY"] = str(obtain("duckdb"))
    stream, into = lab.stream(count, size), Duckdb(lab)
    source = f"nats://{HOST}:{lab.nats_port}" + (f"?durable={CONSUMER}" if streaming else "")
    command = [lab.ours, "ingest", "--source-uri", source, "--source-table", stream]
    command += ["--dest-uri", f"duckdb://{into.empty()['path']}", "--dest-table", "events"]
    if streaming:
        sample = lab.time_drain(stream, count, [*command, "--stream"])
    else:
        sample = lab.time_process(count, command)
    into.expect(count)
    return sample


def ingest_rate(streaming: bool, lab: Lab, load: Load) -> Contenders:
    count = load.count(300_000)
    return {
        "ours": partial(ingest, lab, count, load.size, streaming),
        "ceiling": partial(ceiling, Duckdb(lab), count, load.size),
    }


def ingest_memory(title: str, streaming: bool) -> Case:
    def prepare(lab: Lab, load: Load) -> Contenders:
        counts = map(load.count, (500_000, 1_000_000, 2_000_000))
        return {f"{n:,} messages": partial(ingest, lab, n, load.size, streaming) for n in counts}

    return Case(f"Peak memory of {title}", prepare, {"rss_mib": "MiB"}, most_rounds=1)


def on_an_empty_stream(measure: Callable[[Lab, Path, dict, int], Sample]) -> Callable:
    def turn(lab: Lab, program: Path, size: int) -> Sample:
        stream = lab.stream(0, size)
        drain.fill(lab.nats(), stream, f"{stream}.*", 0, size)
        config = {"nats": lab.source(stream), "sink": Files(lab).empty()}
        os.sync()
        return measure(lab, program, config, size)

    def prepare(lab: Lab, load: Load) -> Contenders:
        programs = {"nats-sinks": lab.peer, "nats-sink": lab.ours}
        return {name: partial(turn, lab, path, load.size) for name, path in programs.items()}

    return prepare


def latency(lab: Lab, program: Path, config: dict, size: int) -> Sample:
    count, into = 300, Files(lab)
    sample = drain.latency(lab.nats(), program, {**config, "sink": into.empty()}, count, size, 100)
    into.expect(count)
    return sample


def validate(lab: Lab, program: Path, config: dict, size: int) -> Sample:
    path, started = lab.save(config), time.perf_counter()
    lab.call(program, "validate", path)
    return {"ms": (time.perf_counter() - started) * 1000}


def idle(lab: Lab, program: Path, config: dict, size: int) -> Sample:
    with ExitStack() as stack:
        worker = lab.start(stack, [program, "run", lab.save(config)])
        lab.await_consumer(config["nats"]["stream"], worker)
        time.sleep(0.5)
        before = drain.cpu_seconds(worker.process.pid)
        time.sleep(IDLE_SECONDS)
        used = drain.cpu_seconds(worker.process.pid) - before
        return {"percent": used / IDLE_SECONDS * 100}


def metrics(lab: Lab, load: Load) -> Contenders:
    into = Archive(lab, format="jsonl")
    turn = partial(run, lab, lab.ours, into, load.count(300_000), load.size)
    on = {"enabled": True, "snapshot_file": str(lab.folder() / "metrics.json")}
    return {"off": turn, "on": lambda: turn(metrics={**on, "listen": f"{HOST}:{free_port()}"})}


def transform(lab: Lab, load: Load) -> Contenders:
    into = Archive(lab, format="jsonl")
    turn = partial(run, lab, lab.ours, into, load.count(300_000), load.size)
    return {"off": turn, "on": partial(turn, transform=stages.FILTER_AND_MASK)}


def clickhouse(lab: Lab, load: Load) -> Contenders:
    """The engine shares the cores with us, so its CPU is shown beside ours."""
    count, engine = load.count(300_000), lab.clickhouse[1]

    def turn(into: Destination) -> Sample:
        stream = lab.stream(count, load.size)
        config = lab.save({"nats": lab.source(stream), "sink": into.empty()})
        before = drain.cpu_seconds(engine)
        sample = lab.time_drain(stream, count, [lab.ours, "run", config])
        sample["engine_us"] = (drain.cpu_seconds(engine) - before) * 1e6 / count
        into.expect(count)
        return sample

    return {
        "Parquet": partial(turn, Archive(lab, format="parquet")),
        "ClickHouse": partial(turn, Clickhouse(lab)),
    }


def distance(lab: Lab, load: Load) -> Contenders:
    def turn(into: Destination, count: int, port: int | None = None, **sections: dict) -> Sample:
        nats = lab.source(lab.stream(count, load.size), port)
        rate = run(lab, lab.ours, into, count, load.size, nats=nats, **sections)["rate"]
        return {"messages": rate * ROUND_TRIP_MS / 1000}

    slow_port = lab.serve("delay", lab.nats_port, ROUND_TRIP_MS)
    far = partial(turn, Http(lab), load.count(4000), slow_port)
    return {
        "to NATS": far,
        "to NATS, ACKs confirmed": partial(far, delivery={"ack_confirmation": {"enabled": True}}),
        "to MariaDB": partial(turn, Mysql(lab, round_trip_ms=ROUND_TRIP_MS), load.count(4000)),
    }


def workers(lab: Lab, load: Load) -> Contenders:
    into = Http(lab, delay_ms=1)

    def turn(workers: int) -> Sample:
        count = load.count(2000) * workers
        stream = lab.stream(count, load.size)
        # The default would be shared by all, and leave the fourth without work.
        limit = {"max_ack_pending": 1000 * workers}
        config = {"nats": lab.source(stream), "sink": into.empty(), "consumer_management": limit}
        sample = lab.time_drain(stream, count, *[[lab.ours, "run", lab.save(config)]] * workers)
        into.expect(count)
        return sample

    return {str(number): partial(turn, number) for number in (1, 2, 4)}


def cores(lab: Lab, load: Load) -> Contenders:
    into, count = Archive(lab, format="jsonl", max_records=10_000), load.count(50_000)
    stream = f"SIGNED{load.size}"
    drain.fill(lab.nats(), stream, f"{stream}.*", count, load.size, stages.headers_for)

    def turn(cores: int) -> Sample:
        config = lab.save({"nats": lab.source(stream), "sink": into.empty(), **stages.ALL})
        allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
        sample = lab.time_drain(stream, count, ["taskset", "-c", allowed, lab.ours, "run", config])
        into.expect(count)
        return sample

    return {str(number): partial(turn, number) for number in (1, 2)}


RATE = {"rate": "msg/s"}
CASES = {
    "file": sink("file", Files, 10_000, 1000),
    "file-nosync": sink("file, no fsync", partial(Files, fsync=False), 20_000, 3000),
    "file-sealed": sink("file, encryption and custody", Files, 10_000, 1000, **stages.SEALED),
    "spool": sink(
        "spool", partial(Files, type="spool", encryption=encryption("spool")), 10_000, 1000
    ),
    "mysql": sink("mysql", Mysql, 20_000, 3000),
    "mysql-4": sink(
        "mysql, 4 batches in flight",
        partial(Mysql, connections=4),
        20_000,
        3000,
        delivery={"max_in_flight_batches": 4},
    ),
    "http": sink("http, in order", Http, 20_000, 2000),
    "http-8": sink("http, 8 connections", partial(Http, connections=8), 50_000, 2000, Http),
    "s3": sink("s3", S3, 1500, 300),
    "postgres": sink("postgres", Postgres, 20_000),
    "sqlite": sink("sqlite", Sqlite, 20_000),
    "postgres-upsert": sink("postgres, a table of orders", partial(Postgres, **UPSERTS), 20_000),
    "sqlite-upsert": sink("sqlite, a table of orders", partial(Sqlite, **UPSERTS), 20_000),
    "jsonl": sink("archive, JSON Lines", partial(Archive, format="jsonl"), 300_000, 1000, Files),
    "parquet": sink("archive, Parquet", partial(Archive, format="parquet"), 300_000, 1000, Files),
    "iceberg": Case(
        "An Iceberg table, beside ingestr 1.1.22",
        lambda lab, load: iceberg.contenders(lab, load.count(300_000), load.size),
        {**RATE, "rss_mib": "MiB"},
    ),
    "ingest": Case("ingest, finite", partial(ingest_rate, False)),
    "ingest-stream": Case("ingest, streaming", partial(ingest_rate, True)),
    "latency": Case(
        "Publish to ACK at 100 msg/s",
        on_an_empty_stream(latency),
        {"p50_ms": "ms (p50)", "p99_ms": "ms (p99)"},
    ),
    "validate": Case("`validate`", on_an_empty_stream(validate), {"ms": "ms"}),
    "idle": Case("Idle", on_an_empty_stream(idle), {"percent": "% of a core"}, most_rounds=2),
    "metrics": Case("Metrics, with the archive", metrics, {**RATE, "cpu_us": "µs of CPU each"}),
    "transform": Case(
        "A filter and a mask, with the archive", transform, {**RATE, "cpu_us": "µs of CPU each"}
    ),
    "clickhouse": Case(
        "ClickHouse, beside the archive",
        clickhouse,
        {**RATE, "cpu_us": "µs of our CPU each", "engine_us": "µs of ClickHouse's CPU each"},
    ),
    "ingest-memory": ingest_memory("`ingest`", False),
    "ingest-stream-memory": ingest_memory("`ingest --stream`", True),
    "distance": Case("A round trip of 20 ms", distance, {"messages": "messages a trip"}, 2),
    "workers": Case("Workers, to an endpoint that takes 1 ms", workers, RATE, most_rounds=2),
    "cores": Case("Cores, with every stage on", cores, RATE, most_rounds=3),
}
