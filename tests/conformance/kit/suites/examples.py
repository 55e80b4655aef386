"""The example configs in the source package of nats-sinks get its verdict."""

import subprocess
from pathlib import Path

from kit.cases import binary_runner, reference_runner
from kit.report import Report, require
from kit.suites.config import assert_case, with_verdict

OBTAIN = Path(__file__).resolve().parents[4] / "scripts" / "obtain"


def run(options, scratch: Path, report: Report) -> None:
    printed = subprocess.check_output([OBTAIN, "nats-sinks-examples"], text=True)
    folder = Path(printed.strip())
    reference, candidate = reference_runner(), binary_runner(options.bin_dir / "nats-sink")
    accepted = 0
    # Policies and sample payloads are among them, and must be refused as configs.
    for path in sorted(folder.rglob("*.json")):
        case = with_verdict(reference, {"config": path.read_text(encoding="utf-8")}, scratch)
        accepted += case["verdict"] == "accept"
        with report.check(str(path.relative_to(folder))):
            assert_case(candidate, case, scratch)
    require(accepted, f"{folder} holds no valid config")
