#!/usr/bin/env python3
"""Record nats-sinks' verdict for every case in a file. Run with nats-sinks' Python.

A new case needs only "id" and "config". Give it "effective": true to have the
effective config recorded too, and "field" if it is meant to be rejected.
"""

import argparse
import json
import tempfile
from pathlib import Path

from kit.cases import Runner, load_cases, reference_runner, save_cases


def record(run_case: Runner, case: dict, scratch: Path) -> dict:
    status = run_case("validate", case, scratch).returncode
    if status not in (0, 2):
        raise SystemExit(f"{case['id']}: nats-sinks exits {status}, which is no verdict")
    recorded = {key: case[key] for key in ("id", "config", "env", "either") if key in case}
    recorded["verdict"] = "reject" if status else "accept"
    if status:
        recorded["field"] = case.get("field", "")
    elif case.get("effective"):
        recorded["effective"] = json.loads(run_case("show-effective-config", case, scratch).stdout)
    return recorded


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    path = parser.parse_args().file
    run_case = reference_runner()
    with tempfile.TemporaryDirectory() as scratch:
        save_cases(path, [record(run_case, case, Path(scratch)) for case in load_cases(path)])


if __name__ == "__main__":
    main()
