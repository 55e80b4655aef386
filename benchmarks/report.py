"""The results of all runs so far, in a file, as Markdown tables and as a chart."""

import json
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median
from xml.sax.saxutils import escape

from cases import AT_64_KIB, RIVALS, SINKS, TRANSFORMS, Case
from isolation import ROOT
from kit.report import Skip
from turn import Sample

PAGE = ROOT / "docs/performance.md"
BLOCK = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- end of results -->)", re.DOTALL)
OURS, THEIRS = "#1f77b4", "#888888"

# For each contender, its turn in each round.
Turns = dict[str, list[Sample]]


class Results:
    def __init__(self, path: Path | None) -> None:
        self.path, self.failed = path, []
        self.all = {"machine": "", "speed": {}, "memory": {}}
        if path and path.exists():
            self.all = json.loads(path.read_text())

    def note_machine(self, description: str) -> None:
        self.all["machine"] = description

    def record(self, kind: str, name: str, measure: Callable[[], dict]) -> None:
        """A measure that fails loses its earlier result, and does not stop the others."""
        self.all[kind].pop(name, None)
        try:
            self.all[kind][name] = measure()
        except Skip as reason:
            print(f"SKIP {name}: {reason}", file=sys.stderr)
        except Exception as reason:
            print(f"FAIL {name}: {type(reason).__name__}: {reason}", file=sys.stderr)
            self.failed.append(name)
        if self.path:
            self.path.write_text(json.dumps(self.all, indent=1) + "\n")

    def conclude(self, into_docs: bool) -> int:
        """Returns the exit status."""
        if self.path:
            print(markdown(self.all))
        if self.failed:
            print(f"Failed: {', '.join(self.failed)}.", file=sys.stderr)
        elif into_docs:
            PAGE.write_text(BLOCK.sub(lambda _: markdown(self.all), PAGE.read_text()))
            PAGE.with_suffix(".svg").write_text(chart(self.all["speed"]))
        return 1 if self.failed else 0


def number(value: float) -> str:
    """Three significant digits."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def show(label: str, sample: Sample) -> None:
    if sample:
        figures = ", ".join(f"{name} {number(value)}" for name, value in sample.items())
        print(f"{label}: {figures}", file=sys.stderr)


def ratio(turns: Turns, other: str) -> float:
    """The median of each round's ratio, which cancels drift."""
    pairs = zip(turns["ours"], turns[other], strict=True)
    return median(ours["rate"] / theirs["rate"] for ours, theirs in pairs)


def middle(samples: list[Sample], figure: str) -> float:
    return median(sample[figure] for sample in samples)


def rate(samples: list[Sample]) -> str:
    rates = [sample["rate"] for sample in samples]
    spread = (max(rates) - min(rates)) / 2 / median(rates)
    return number(median(rates)) + (f" ±{spread:.0%}" if len(rates) > 1 else "")


def peak(samples: list[Sample]) -> str:
    return f"{max(sample['rss_mib'] for sample in samples):,.0f}"


def table(heading: str, rows: Iterable[dict[str, str]]) -> list[str]:
    """The columns are those of the fullest row."""
    if not (rows := list(rows)):
        return []
    columns = list(max(rows, key=len))
    cells = [columns, ["---"] * len(columns), *([row.get(c, "") for c in columns] for row in rows)]
    return [f"### {heading}", "", *(f"| {' | '.join(line)} |" for line in cells), ""]


def speed_row(case: Case, turns: Turns, names_rival: bool) -> dict[str, str]:
    row = {"Job" if names_rival else "Sink": case.title, "Messages/s": rate(turns["ours"])}
    if case.rival:
        theirs = rate(turns["rival"])
        row |= {"Rival": f"{case.rival.name}, {theirs}"} if names_rival else {"nats-sinks": theirs}
        row["Times as fast"] = f"{ratio(turns, 'rival'):.1f}"
    row |= {"Of the ceiling": f"{ratio(turns, 'ceiling'):.0%}", "MiB": peak(turns["ours"])}
    return row | ({"Its MiB": peak(turns["rival"])} if case.rival else {})


def speed_rows(cases: dict[str, Case], speed: dict[str, Turns]) -> list[dict[str, str]]:
    names_rival = cases is not SINKS and cases is not AT_64_KIB
    return [speed_row(cases[name], speed[name], names_rival) for name in cases if name in speed]


def latency_rows(turns: Turns) -> Iterable[dict[str, str]]:
    for who, program in {"ours": "nats-sink", "rival": "nats-sinks"}.items():
        if who in turns:
            p50, p99 = (number(middle(turns[who], figure)) for figure in ("p50_ms", "p99_ms"))
            yield {"From publish to ACK": program, "Median, ms": p50, "99th percentile, ms": p99}


def memory_rows(memory: dict[str, Sample]) -> Iterable[dict[str, str]]:
    """A row for each documented size, with the highest peak of its sinks under each load."""
    loads = {"many": "Ten times the load", "large": "Messages of 1 MiB", "waiting": "An outage"}
    for size in sorted({sample["size_mib"] for sample in memory.values()}):
        runs = [(*key.split(), run) for key, run in memory.items() if run["size_mib"] == size]
        row = {"Size, MiB": f"{size:g}", "Cases": ", ".join(sorted({f"`{r[0]}`" for r in runs}))}
        for load, column in loads.items():
            samples = [run for _, part, run in runs if part == load]
            row[column] = peak(samples) if samples else ""
        yield row


def markdown(results: dict) -> str:
    speed = results["speed"]
    return "\n".join(
        [
            *(results["machine"], ""),
            *table("Beside the fastest rivals", speed_rows(RIVALS, speed)),
            *table("The other sinks", speed_rows(SINKS, speed)),
            *table("Messages of 64 KiB", speed_rows(AT_64_KIB, speed)),
            *table("Transforms", speed_rows(TRANSFORMS, speed)),
            *table("Latency", latency_rows(speed.get("latency", {}))),
            *table("Memory", memory_rows(results["memory"])),
        ]
    )


def chart(speed: dict[str, Turns]) -> str:
    """A pair of bars for each job, each pair to its own scale."""
    jobs = [(case, speed[name]) for name, case in RIVALS.items() if name in speed]
    left, longest, step, top = 250, 320, 42, 50
    shapes = ['<text x="16" y="28" font-weight="bold">Messages a second, at 256 bytes</text>']
    for row, (case, turns) in enumerate(jobs):
        y, title = top + row * step, escape(case.title.replace("`", ""))
        ours, theirs = (middle(turns[who], "rate") for who in ("ours", "rival"))
        shapes.append(f'<text x="{left - 10}" y="{y + 20}" text-anchor="end">{title}</text>')
        for bar_y, value, colour, label in [
            (y, ours, OURS, f"nats-sink {number(ours)} ({ratio(turns, 'rival'):.1f}×)"),
            (y + 16, theirs, THEIRS, f"{case.rival.name} {number(theirs)}"),
        ]:
            width = longest * value / max(ours, theirs)
            shapes += [
                f'<rect x="{left}" y="{bar_y}" width="{width:.1f}" height="14" fill="{colour}"/>',
                f'<text x="{left + width + 6:.1f}" y="{bar_y + 12}">{label}</text>',
            ]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="760" '
            f'height="{top + len(jobs) * step + 6}" font-family="sans-serif" font-size="13">',
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )
