"""Every config in examples/, deploy/ and the manual is valid. None is run: they name real hosts."""

import json
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from kit.processes import last_words, run_once
from kit.report import Report, require
from kit.sharing import ROOT

BASE = {
    "nats": {"url": "nats://localhost:4222", "stream": "ORDERS", "consumer": "c", "subject": "o.>"},
    "sink": {"type": "file", "directory": "out"},
}
# A page may show a part of one section. This is a key by which to tell, and the rest of it.
SECTION_PARTS = {
    "type": ("sink", {}),
    "url": ("nats", BASE["nats"]),
    "previous_keys": ("sink", {"type": "spool", "directory": "out"}),
}
JSON_BLOCK = re.compile(r"^ *```json\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
YAML_BLOCK = re.compile(r"^```yaml\n(.*?)^```", re.MULTILINE | re.DOTALL)
NEEDS_OTHER_FILES = re.compile(r"^extends:|\$\{file:", re.MULTILINE)


class Validator:
    def __init__(self, bin_dir: Path, scratch: Path) -> None:
        self.bin_dir = bin_dir
        self.scratch = scratch
        # Validating a plugin's config starts the plugin.
        (scratch / "nats-sink-plugin-jsondir").symlink_to(ROOT / "examples/plugins/jsondir.py")
        # Validating a rule that decodes reads its schema.
        (scratch / "shop.proto").write_text('syntax = "proto3"; package shop; message Order {}')
        self.env = {"PATH": os.pathsep.join([str(scratch), str(Path(sys.executable).parent)])}

    def accept(self, program: str, command: str, path: Path) -> None:
        result = run_once([self.bin_dir / program, command, path], self.scratch, self.env, 60)
        require(result.returncode == 0, last_words(result.stderr))

    def accept_shown(self, text: str) -> None:
        """Complete what a page shows to a whole config, or to a sharing policy."""
        shown = json.loads(text if text.lstrip().startswith("{") else f"{{{text}}}")
        path = self.scratch / "shown.json"
        if "allowed_metrics" in shown:
            path.write_text(text)
            self.accept("nats-sink-observe", "validate-policy", path)
            return
        if "match" in shown:
            shown = {"routing": {"routes": [shown]}}
        for key, (section, rest) in SECTION_PARTS.items():
            if key in shown:
                shown = {section: rest | shown}
        path.write_text(json.dumps(BASE | shown))
        self.accept("nats-sink", "validate", path)

    def accept_shown_yaml(self, text: str) -> None:
        """Add the required sections that a page leaves out."""
        for section, settings in BASE.items():
            if not re.search(f"^{section}:", text, re.MULTILINE):
                text += f"{section}: {json.dumps(settings)}\n"
        path = self.scratch / "shown.yaml"
        path.write_text(text)
        self.accept("nats-sink", "validate", path)


def shown_blocks(pattern: re.Pattern[str], pages: list[Path]) -> Iterator[tuple[str, str]]:
    for page in pages:
        text = page.read_text(encoding="utf-8")
        for block in pattern.finditer(text):
            line = text.count("\n", 0, block.start()) + 1
            yield f"{page.relative_to(ROOT)}:{line}", block[1]


def sink_types(bin_dir: Path, scratch: Path) -> set[str]:
    schema = run_once([bin_dir / "nats-sink", "schema", "--markdown"], scratch).stdout
    return set(re.findall(r"^### `(\w+)`$", schema.partition("## Sink types")[2], re.MULTILINE))


def run(options, scratch: Path, report: Report) -> None:
    validator = Validator(options.bin_dir, scratch)
    deployed = [ROOT / "deploy/docker/config.json", ROOT / "deploy/kubernetes/orders.json"]
    for path in sorted([*ROOT.glob("examples/*/*.json"), *deployed]):
        with report.check(str(path.relative_to(ROOT))):
            validator.accept("nats-sink", "validate", path)
    with report.check("each-sink-has-an-example"):
        examples = ROOT.glob("examples/sinks/*.json")
        shown = {json.loads(path.read_text())["sink"]["type"] for path in examples}
        odd = shown ^ (sink_types(options.bin_dir, scratch) - {"fanout"})
        require(not odd, f"the schema and examples/sinks differ in {sorted(odd)}")
    pages = sorted(ROOT.glob("docs/**/*.md"))
    blocks = dict(shown_blocks(JSON_BLOCK, [ROOT / "README.md", *pages]))
    require(blocks, "the manual shows no config")
    for place, text in blocks.items():
        with report.check(place):
            validator.accept_shown(text)
    # The configs of the guides and the README are run, by the tests of the manual.
    reference = [page for page in pages if page.parent.name != "guides"]
    for place, text in shown_blocks(YAML_BLOCK, reference):
        if not NEEDS_OTHER_FILES.search(text):
            with report.check(place):
                validator.accept_shown_yaml(text)
