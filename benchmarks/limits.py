"""Holds every sink, with default settings, to a memory cap of its documented size, on Linux.

The kernel enforces the cap, and the peak resident set must stay below it too. The parts are `many`
(ten times the benchmark's load), `large` (messages of 1 MiB) and `waiting` (a backlog behind an
http sink that is down). A long drain also fails if a message costs more as it goes on.
"""

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial

import report
from cap import Cap, memory_cap, prove_that_caps_kill
from cases import RIVALS, SINKS, SMALL, Case, scaled
from destinations import LOOPBACK
from kit.processes import background
from kit.report import Mismatch, require
from kit.servers import HOST, free_port
from lab import Lab, add_options, open_lab
from others import Coherence, Fanout, Foundry, Gotham, Plugin, ReviewPackages
from report import Results
from turn import Sample, Turn
from usage import peak_rss_mib

# The documented sizes in MiB: the default of `max_in_flight_bytes`, and the program itself.
PROGRAM_MIB = 32
USUAL_SIZE = 64 + PROGRAM_MIB
SIZES = {
    **dict.fromkeys(["jsonl", "parquet", "iceberg", "clickhouse"], 256 + PROGRAM_MIB),
    **dict.fromkeys(["duckdb", "ingest-duckdb", "ingest-duckdb-stream"], 256),
    **dict.fromkeys(["ingest-postgres", "ingest-postgres-stream"], 96),
}

CASES = {
    **SINKS,
    "review_package": Case("`review_package`", ReviewPackages, 1000),
    "plugin": Case("A plugin", Plugin, 1000),
    "fanout": Case("`fanout`", Fanout, 10_000),
    "foundry": Case("`foundry`", Foundry, 10_000),
    "gotham": Case("`gotham`", Gotham, 1000),
    "coherence": Case("`coherence`", Coherence, 1000),
    **RIVALS,
}
NOT_RUN = "oracle and oracle_nosql: there is no server of either to run"
PARTS = ("many", "large", "waiting")
# With its headers, or an HTTP envelope, it is still within the default limits of 1 MiB.
LARGE, LARGE_COUNT = (1 << 20) - 4096, 400
OUTAGE_SECONDS = 10
# Of a message's CPU time, from the first tenth of a drain to the last. Short ones are too noisy.
MOST_GROWTH, FEWEST_FOR_GROWTH = 1.5, 100_000


def growth(marks: list[tuple[int, float]]) -> float:
    """`marks` are the ACKs and the CPU seconds so far. Starting up is left out."""
    (first_acks, first_cpu), (last_acks, last_cpu) = marks[1], marks[-1]
    tenth = last_acks // 10
    early_acks, early_cpu = next(mark for mark in marks if mark[0] >= first_acks + tenth)
    late_acks, late_cpu = next(mark for mark in reversed(marks) if mark[0] <= last_acks - tenth)
    early = (early_cpu - first_cpu) / (early_acks - first_acks)
    return (last_cpu - late_cpu) / (last_acks - late_acks) / early


def drain(lab: Lab, case: Case, count: int, size: int, cap: Cap) -> Sample:
    into, stream = case.destination(lab), lab.stream(count, size)
    turn = Turn(lab, stream, into.command(lab.ours, stream), into.is_finite, cap.wrapper)
    sample = {name: value for name, value in turn.run().items() if name in ("rss_mib", "rate")}
    into.expect(count)
    into.empty()  # Or a database would go on tidying the table.
    if count >= FEWEST_FOR_GROWTH and len(turn.marks) > 10:
        sample["growth"] = growth(turn.marks)
    return {"messages": count, **sample}


def wait(lab: Lab, count: int, cap: Cap) -> Sample:
    stream = lab.stream(count, SMALL)
    sink = {"type": "http", "url": f"http://{HOST}:{free_port()}/", **LOOPBACK}
    # Only the budget is left to hold the worker back.
    sections = {"sink": sink, "consumer_management": {"max_ack_pending": 1_000_000}}
    command = [*cap.wrapper, *lab.run_command(lab.ours, stream, sections)]
    try:
        with background(command, lab.folder(), lab.env) as worker:
            time.sleep(OUTAGE_SECONDS)
            if worker.process.poll() is not None:
                raise worker.failure("exited")
            (consumer,) = lab.nats().consumers(stream.name)
            in_hand, unread = consumer["num_ack_pending"], consumer["num_pending"]
            require(in_hand and in_hand + unread == count, f"not every message waits: {consumer}")
            return {"messages": count, "rss_mib": peak_rss_mib(worker.process.pid)}
    finally:
        lab.nats().delete_consumers(stream.name)


def hold(label: str, size_mib: int, work: Callable[[Cap], Sample]) -> Sample:
    with memory_cap(size_mib) as cap:
        try:
            sample = {"size_mib": size_mib, **work(cap)}
        finally:
            if cap.has_killed():
                raise Mismatch(f"the kernel killed it at its cap of {size_mib} MiB")
    report.show(label, sample)
    # The cap does not count pages that others have read first, such as the executable's.
    require(sample["rss_mib"] <= size_mib, f"its resident set passed {size_mib} MiB")
    require(sample.get("growth", 0) < MOST_GROWTH, "a message cost more as the drain went on")
    return sample


def plan(lab: Lab, names: list[str], part: str, scale: float) -> dict[str, Callable[[Cap], Sample]]:
    if part == "waiting":
        backlog = scaled(10 * CASES["jsonl"].count, scale)
        return {"http": partial(wait, lab, backlog)} if "http" in names else {}
    if part == "large":
        count = max(2, round(LARGE_COUNT * scale))
        return {name: partial(drain, lab, CASES[name], count, LARGE) for name in names}
    counts = {name: scaled(10 * CASES[name].count, scale) for name in names}
    return {name: partial(drain, lab, CASES[name], counts[name], SMALL) for name in names}


def main() -> int:
    parser = argparse.ArgumentParser("scripts/bench-limits", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"default: {', '.join(CASES)}")
    parser.add_argument("--part", action="append", choices=PARTS, help="default: all three")
    parser.add_argument("--cap", type=int, metavar="MIB", help="in place of the documented sizes")
    add_options(parser)
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"no case is named {unknown.pop()}; choose from {', '.join(CASES)}")
    if options.cap and (options.json or options.docs):
        parser.error("--json and --docs keep only results for the documented sizes")
    if not options.cases:
        print(f"SKIP {NOT_RUN}", file=sys.stderr)
    prove_that_caps_kill()
    results = Results(options.json)
    with open_lab(options) as lab:
        results.note_machine(lab.describe_machine())
        for part in options.part or PARTS:
            for name, work in plan(lab, options.cases or list(CASES), part, options.scale).items():
                label, size_mib = f"{name} {part}", options.cap or SIZES.get(name, USUAL_SIZE)
                results.record("memory", label, partial(hold, label, size_mib, work))
    return results.conclude(options.docs)


if __name__ == "__main__":
    sys.exit(main())
