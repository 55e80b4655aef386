"""Measures nats-sink beside its rivals and each destination's ceiling, on Linux.

It starts its own servers in a network namespace that has only loopback, and counts the stored
messages after every turn. docs/performance.md has the method.
"""

import argparse
import os
import shlex
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import latency
import report
from cases import AT_64_KIB, CASES, MOST_BYTES, RIVALS, SINKS, Case, scaled
from destinations import Destination, Files
from lab import Command, Lab, add_options, open_lab
from report import Results
from streams import Stream
from turn import Sample, Turn

Contenders = dict[str, Callable[[], Sample]]

GROUPS = {"rivals": RIVALS, "sinks": SINKS, "64k": AT_64_KIB}
NAMES = [*CASES, "latency"]
WHO = ("ours", "rival", "ceiling")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
    choices = f"{', '.join(NAMES)}; or the groups {', '.join(GROUPS)}"
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"default: all of {choices}")
    parser.add_argument("--rounds", type=int, default=3, help="default: 3; 0 only reports --json")
    add_options(parser)
    add = parser.add_argument_group("to tune; these results are not kept").add_argument
    add("--only", action="append", choices=WHO, help="leave out the others; may be repeated")
    add("--before", type=Path, metavar="DIR", help="holds another nats-sink, which takes turns too")
    add("--size", type=int, help="payload bytes, 160 or more")
    add("--wrap", type=shlex.split, default=[], help="runs ours, as 'perf record -g -o /tmp/p --'")
    add("--flags", type=shlex.split, default=[], help="for ours, as '--set delivery.batch_size=9'")
    options = parser.parse_args()
    options.cases = [name for word in options.cases or NAMES for name in GROUPS.get(word, [word])]
    if unknown := set(options.cases) - set(NAMES):
        parser.error(f"no case is named {unknown.pop()}; choose from {choices}")
    if options.rounds < 1 and not (options.json and options.json.exists()):
        parser.error("with no rounds, --json must name earlier results")
    if options.only and "ceiling" in options.only and "ours" not in options.only:
        parser.error("a ceiling writes again what ours has stored, so add --only ours")
    is_tuning = options.only or options.before or options.size or options.wrap or options.flags
    if is_tuning and (options.json or options.docs):
        parser.error("--json and --docs keep only whole rounds with default settings")
    return options


def take_turn(
    into: Destination, stream: Stream, command: Callable[[Stream], Command], wrapper: Command = ()
) -> Sample:
    turn = Turn(into.lab, stream, command(stream), into.is_finite, wrapper)
    os.sync()
    sample = turn.run()
    into.expect(stream.count)
    return sample


def drains(lab: Lab, case: Case, options: argparse.Namespace) -> Contenders:
    into, size = case.destination(lab), options.size or case.size

    def load(count: int) -> Stream:
        return lab.stream(scaled(min(count, MOST_BYTES // size), options.scale), size)

    def ours(stream: Stream) -> Command:
        return [*into.command(lab.ours, stream), *options.flags]

    def ceiling() -> Sample:
        os.sync()
        return {"rate": into.ceiling(stream)}

    stream, contenders = load(case.count), {}
    if rival := case.rival:
        theirs = partial(rival.command, into)
        contenders["rival"] = lambda: take_turn(into, load(rival.count or case.count), theirs)
    if options.before:
        before = partial(into.command, options.before.resolve() / "nats-sink")
        contenders["before"] = partial(take_turn, into, stream, before)
    contenders["ours"] = partial(take_turn, into, stream, ours, options.wrap)
    return {**contenders, "ceiling": ceiling}


def trickles(lab: Lab, options: argparse.Namespace) -> Contenders:
    def turn(program: Path, *flags: str) -> Sample:
        into = Files(lab)
        os.sync()
        command = [*into.command(program, latency.STREAM), *flags]
        return latency.measure(into, command, scaled(300, options.scale))

    contenders = {"rival": partial(turn, lab.peer)}
    if options.before:
        contenders["before"] = partial(turn, options.before.resolve() / "nats-sink")
    return {**contenders, "ours": partial(turn, lab.ours, *options.flags)}


def measure(lab: Lab, name: str, options: argparse.Namespace) -> dict[str, list[Sample]]:
    contenders = drains(lab, CASES[name], options) if name in CASES else trickles(lab, options)
    turns = {who: [] for who in contenders if who in ("before", *(options.only or WHO))}
    for _ in range(options.rounds):
        for who, samples in turns.items():
            samples.append(contenders[who]())
            report.show(f"{name}, {who}", samples[-1])
    if name in CASES and "ours" in turns:
        others = [who for who in turns if who != "ours"]
        report.show(f"{name}, ours over", {who: report.ratio(turns, who) for who in others})
    return turns


def main() -> int:
    options = parse_arguments()
    results = Results(options.json)
    if options.rounds > 0:
        with open_lab(options) as lab:
            results.note_machine(lab.describe_machine())
            for name in options.cases:
                results.record("speed", name, partial(measure, lab, name, options))
    return results.conclude(options.docs)


if __name__ == "__main__":
    sys.exit(main())
