"""One module per topic. Importing this package registers every case."""

from cases import (
    dead_letters,
    destination,
    formats,
    headers,
    leaders,
    links,
    names,
    payloads,
    server,
    worker,
)
from harness.registry import CASES

__all__ = [
    "CASES",
    "dead_letters",
    "destination",
    "formats",
    "headers",
    "leaders",
    "links",
    "names",
    "payloads",
    "server",
    "worker",
]
