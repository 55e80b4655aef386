"""Print the licences of the crates that the given Cargo workspaces are built from.

Most of those licences must accompany an executable. A text that crates share is printed once.
"""

import json
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

NOTICE = re.compile(r"licen[sc]e|copying|copyright|notice", re.IGNORECASE)


def outside_crates(manifest: str) -> Iterator[dict[str, Any]]:
    command = [
        "cargo",
        "metadata",
        "--locked",
        "--format-version=1",
        "--filter-platform=host-tuple",
    ]
    metadata = json.loads(subprocess.check_output([*command, "--manifest-path", manifest]))
    return (crate for crate in metadata["packages"] if crate["source"])


def notices(crate: dict[str, Any]) -> list[str]:
    """Those in the crate's folder and the next level, where a bundled C library has its own."""
    folder = Path(crate["manifest_path"]).parent
    paths = sorted([*folder.glob("*"), *folder.glob("*/*")])
    files = [path for path in paths if NOTICE.match(path.name) and path.is_file()]
    texts = [path.read_text(errors="replace").strip() for path in files]
    return texts or [f"Licensed under {crate['license']}. The crate holds no copy of the text."]


def main() -> None:
    users: defaultdict[str, set[str]] = defaultdict(set)
    for manifest in sys.argv[1:]:
        for crate in outside_crates(manifest):
            for text in notices(crate):
                users[text].add(f"{crate['name']} {crate['version']} ({crate['license']})")
    for text, crates in users.items():
        print("=" * 80, *sorted(crates), "-" * 80, text, "", sep="\n")


if __name__ == "__main__":
    main()
