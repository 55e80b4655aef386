"""inspect-ordered on the same stream, and the candidate redriving nats-sinks' dead letters."""

import re
from pathlib import Path

from kit.compare import assert_same
from kit.keys import encryption
from kit.lab import DEAD_STREAM, ONE_AT_A_TIME, STREAM, Lab, Side, file_sink, open_lab
from kit.messages import message
from kit.report import Report, require
from kit.stored import parse_all, read_output

SECRET_NAMES = ("Authorization", "Set-Cookie", "jwt", "Nkey", "X-Password", "X-Secret", "X-Token")
AWKWARD = [
    message("it's", "é\n", {"Nats-Sinks-Labels": "a'; \"b\\", "Long": "é" * 200, "Empty": ""}),
    message("secret", b"\xff\x00", dict.fromkeys((*SECRET_NAMES, "X-Credential"), "value")),
]
ALL = "--max-messages 1000 --timeout-seconds 0.5 --pending-messages 4096"
INSPECTIONS = {
    "defaults": "",
    "text": f"{ALL} --output sub/seen.jsonl",
    "payloads": f"{ALL} --format JSONL --include-payload",
    "headers": "--format jsonl --max-headers 2 --max-header-value-bytes 5",
    "payload-limit": "--max-payload-bytes 4",
    "out-of-range": "--max-messages -1",
    "outside-the-root": "--output ../seen.jsonl",
}


def inspect(side: Side, directory: Path, flags: str) -> dict:
    done = side.call(
        "nats-sink", "inspect-ordered", "config.json", *flags.split(), directory=directory
    )
    files = sorted(directory.rglob("*.jsonl"))
    text = done.stdout + "".join(f"{path}\n{path.read_text()}" for path in files)
    for path in files:
        path.unlink()
    # The consumer's name is random, and nats-sinks rounds the time through a float.
    text = re.sub(r'"(consumer|received_at)": "[^"]+"', r"\1", text)
    text = re.sub(r'("timestamp": "[^".]+)(\.\d{6})?Z"', r"\1", text)
    # On success nats-sinks may log that it has dropped messages which it had no use for.
    errors = done.stderr if done.returncode else ""
    return {"status": done.returncode, "errors": errors, "lines": text.split("\n")}


def compare_inspections(lab: Lab, report: Report) -> None:
    lab.client.replace_stream(STREAM, "ev.>")
    for item in (*AWKWARD, *lab.messages):
        lab.client.publish(item)
    directory = lab.new_directory()
    sections = {"sink": file_sink(), "message_metadata": {"priority": {"default": "usual"}}}
    lab.write_config(directory / "config.json", sections)
    for name, flags in INSPECTIONS.items():
        with report.check(f"inspect-ordered/{name}"):
            want = inspect(lab.reference, directory, flags)
            assert_same(want, inspect(lab.candidate, directory, flags), exact=True)


def redrive(lab: Lab, sections: dict, refusing: dict, flags: str, status: int) -> list[dict]:
    """What is stored once nats-sinks has refused a message and the candidate has redriven it."""
    lab.client.replace_stream(STREAM, "ev.>")
    lab.client.publish(message("bad", "not JSON", {"Nats-Msg-Id": "one", "X-Name": "東京"}))
    directory = lab.consume(lab.reference, {**sections, **refusing, **ONE_AT_A_TIME}).directory
    raised_limit = {"size_policy": {"enabled": True}}
    config = lab.write_config(directory / "config.json", {**sections, **raised_limit})
    words = ["dlq", "redrive", config, "--execute", *flags.split()]
    done = lab.candidate.call("nats-sink", *words, directory=directory)
    require(done.returncode == status, f"exit {done.returncode}: {done.stderr}{done.stdout}")
    letters = lab.client.api(f"STREAM.INFO.{DEAD_STREAM}")["state"]["messages"]
    require(letters == status, f"{letters} letter(s) are left")
    return list(parse_all(read_output(directory)).values())


def run(options, scratch, report: Report) -> None:
    with open_lab(options, scratch) as lab:
        compare_inspections(lab, report)
        if lab.candidate.bin_dir == lab.reference.bin_dir:
            print("SKIP repair/redrive: nats-sinks has no such command")
            return
        too_large = {"size_policy": {"enabled": True, "max_payload_bytes": 1}}
        plain = {"sink": file_sink()}
        with report.check("redrive/clear"):
            [record] = redrive(lab, plain, too_large, "", 0)
            want = {"stream": STREAM, "stream_sequence": 1, "message_id": "one"}
            want |= {"payload": {"payload": "not JSON"}}
            assert_same(want, record)
            assert_same({"X-Name": "東京"}, record["metadata"]["headers"])
        with report.check("redrive/duplicate-to-a-replay"):
            archive = {"sink": {"type": "archive", "url": lab.new_directory().as_uri()}}
            redrive(lab, archive, {**plain, **too_large}, "", 0)
            config = lab.write_config(scratch / "archive.json", archive)
            words = ["replay", config, "--start-sequence", "1", "--execute"]
            done = lab.candidate.call("nats-sink", *words, directory=scratch)
            require("Written 0, duplicate 1," in done.stdout, done.stdout + done.stderr)
        sealed = {**plain, "encryption": encryption("main")}
        with report.check("redrive/unmarked-stays"):
            require(not redrive(lab, sealed, too_large, "", 1), "a record was stored")
        with report.check("redrive/sealed"):
            [record] = redrive(lab, sealed, too_large, "--unmarked sealed", 0)
            size = record["payload"]["_nats_sinks_encryption"]["plaintext_size_bytes"]
            assert_same(len(b"not JSON"), size)
