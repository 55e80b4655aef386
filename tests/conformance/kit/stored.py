"""Read stored bytes back, and check how their JSON is laid out."""

import gzip
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kit.report import Mismatch, require

GZIP_MAGIC = b"\x1f\x8b"
PAYLOAD_KEYS = {"payload", "payload_preview"}
STRING_AND_COLON = re.compile(r'"((?:[^"\\]|\\.)*)"(: ?)?')
STRING_OR_FLOAT = re.compile(r'("(?:[^"\\]|\\.)*")|-?\d+(?:\.\d+(?:[eE][-+]?\d+)?|[eE][-+]?\d+)')


def read_output(directory: Path) -> dict[str, bytes]:
    """Every file under out/. Hidden files count only if they are leftover .tmp files."""
    root = directory / "out"
    return {
        path.relative_to(root).as_posix(): path.read_bytes()
        for path in sorted(root.rglob("*"))
        if path.is_file() and (not path.name.startswith(".") or path.suffix == ".tmp")
    }


def text_of(data: bytes) -> str:
    return (gzip.decompress(data) if data.startswith(GZIP_MAGIC) else data).decode()


def parse(name: object, data: bytes) -> Any:
    try:
        return json.loads(text_of(data))
    except (ValueError, OSError, EOFError) as error:
        raise Mismatch(f"{name} is not JSON: {error}") from error


def parse_all(files: Mapping[str, bytes]) -> dict[str, Any]:
    return {name: parse(name, data) for name, data in files.items()}


def render(value: Any, pretty: bool = False, escaped: bool = False) -> str:
    spacing = {"indent": 2} if pretty else {"separators": (",", ":")}
    return json.dumps(value, sort_keys=True, ensure_ascii=escaped, **spacing)


def without_payloads(text: str) -> str:
    """Blank out the publisher's JSON, which keeps its own key order and spelling."""
    pieces, at = [], 0
    while match := STRING_AND_COLON.search(text, at):
        pieces.append(text[at : match.end()])
        at = match.end()
        if match[2] and match[1] in PAYLOAD_KEYS:
            at = json.JSONDecoder().raw_decode(text, at)[1]
    return "".join([*pieces, text[at:]])


def assert_layout(
    files: Mapping[Any, bytes],
    pretty: bool = False,
    gzipped: bool = False,
    escaped: bool = False,
    ending: str = "\n",
) -> None:
    """Key order, spacing, escapes and compression are fixed; floats and payloads are free."""
    require(files, "nothing was stored")
    for name, data in files.items():
        require(data.startswith(GZIP_MAGIC) == gzipped, f"{name}: gzip expected: {gzipped}")
        want = without_payloads(render(parse(name, data), pretty, escaped)) + ending
        got = without_payloads(text_of(data))
        got = STRING_OR_FLOAT.sub(lambda match: match[1] or repr(float(match[0])), got)
        if want != got:
            pairs = enumerate(zip(want, got, strict=False))
            at = next((i for i, (a, b) in pairs if a != b), min(len(want), len(got)))
            window = slice(max(0, at - 20), at + 20)
            raise Mismatch(f"{name}: expected {want[window]!r}, found {got[window]!r}")
