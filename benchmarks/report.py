"""Results as Markdown tables and as a chart."""

from statistics import median
from xml.sax.saxutils import escape

from cases import CASES

RATE_COLUMNS = (
    "Destination",
    "nats-sink, msg/s",
    "nats-sinks, msg/s",
    "Ceiling, msg/s",
    "× nats-sinks",
    "Of the ceiling",
    "MiB",
    "nats-sinks, MiB",
)
PROFILE_COLUMNS = {
    "cpu_us": "nats-sink, µs of CPU a message",
    "kernel_us": "Of that, in the kernel",
    "others_us": "Servers and the rest, µs",
    "idle_percent": "Cores idle, %",
}


def number(value: float) -> str:
    """Three significant digits."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def summarise(samples: dict[str, list[dict]]) -> dict:
    """Medians and spreads. A ratio is the median of each round's, which cancels drift."""

    def figures(turns: list[dict]) -> dict:
        series = {name: [turn[name] for turn in turns] for name in turns[0]}
        return {
            name: {"median": median(values), "min": min(values), "max": max(values)}
            for name, values in series.items()
        }

    def ratio(other: str) -> float:
        pairs = zip(samples["ours"], samples[other], strict=True)
        return median(ours["rate"] / theirs["rate"] for ours, theirs in pairs)

    return {
        "figures": {contender: figures(turns) for contender, turns in samples.items()},
        "ratios": {other: ratio(other) for other in ("peer", "ceiling") if other in samples},
        "samples": samples,
    }


def with_spread(figure: dict) -> str:
    middle, half_range = figure["median"], (figure["max"] - figure["min"]) / 2
    return number(middle) + (f" ±{half_range / middle:.0%}" if half_range and middle else "")


def table(columns: tuple[str, ...], rows: list[list[str]]) -> list[str]:
    lines = [list(columns), ["---"] * len(columns), *rows]
    return [f"| {' | '.join(cells)} |" for cells in lines] + [""] if rows else []


def rate_row(title: str, result: dict) -> list[str]:
    figures, ratios = result["figures"], result["ratios"]
    ours, peer = figures["ours"], figures.get("peer")
    return [
        title,
        with_spread(ours["rate"]),
        with_spread(peer["rate"]) if peer else "",
        with_spread(figures["ceiling"]["rate"]),
        f"{ratios['peer']:.1f}" if peer else "",
        f"{ratios['ceiling']:.2f}",
        number(ours["rss_mib"]["median"]),
        number(peer["rss_mib"]["median"]) if peer else "",
    ]


def markdown(report: dict) -> str:
    lines = [report["machine"], ""]
    for size in sorted(report["sizes"], key=int):
        rates, profiles, others = [], [], []
        for name, case in CASES.items():
            if not (result := report["sizes"][size].get(name)):
                continue
            if not case.figures:
                rates.append(rate_row(case.title, result))
                ours = result["figures"]["ours"]
                profiles.append([case.title, *(number(ours[n]["median"]) for n in PROFILE_COLUMNS)])
            for figure, unit in case.figures.items():
                shown = (
                    f"{who}: {with_spread(of[figure])}" for who, of in result["figures"].items()
                )
                others.append([case.title, unit, "; ".join(shown)])
        lines += [f"### Payloads of {int(size):,} bytes", "", *table(RATE_COLUMNS, rates)]
        if size == min(report["sizes"], key=int):
            lines += table(("Profile", *PROFILE_COLUMNS.values()), profiles)
        lines += table(("Measure", "Unit", "Result"), others)
    return "\n".join(lines)


def chart(report: dict) -> str:
    """A pair of bars for each destination, each pair to its own scale, at the smallest size."""
    size = min(report["sizes"], key=int)
    results = report["sizes"][size]
    compared = [name for name in CASES if "peer" in results.get(name, {}).get("ratios", {})]
    left, longest, step, top = 220, 340, 42, 50
    colours = {"ours": "#1f77b4", "peer": "#999999"}
    shapes = [
        f'<text x="16" y="28" font-weight="bold">Messages a second, at {int(size):,} bytes: '
        f'<tspan fill="{colours["ours"]}">nats-sink</tspan> and '
        f'<tspan fill="#666666">nats-sinks 0.4.3</tspan></text>'
    ]
    for row, name in enumerate(compared):
        y, result = top + row * step, results[name]
        rates = {who: result["figures"][who]["rate"]["median"] for who in colours}
        title = escape(CASES[name].title)
        shapes.append(f'<text x="{left - 10}" y="{y + 20}" text-anchor="end">{title}</text>')
        for line, (who, rate) in enumerate(rates.items()):
            width, bar_y = longest * rate / max(rates.values()), y + line * 16
            note = f" ({result['ratios']['peer']:.1f}×)" if who == "ours" else ""
            shapes += [
                f'<rect x="{left}" y="{bar_y}" width="{width:.1f}" height="14" '
                f'fill="{colours[who]}"/>',
                f'<text x="{left + width + 6:.1f}" y="{bar_y + 12}">{number(rate)}{note}</text>',
            ]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="700" '
            f'height="{top + len(compared) * step + 6}" font-family="sans-serif" font-size="13">',
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )
