"""HTTP sink: the requests that a receiver sees, and what each status leads to."""

from collections import Counter

from kit.checks import check_dead_letters
from kit.compare import assert_same, assert_same_items
from kit.lab import ONE_AT_A_TIME, Lab, Trial, open_lab
from kit.masks import SENT, any_text, with_stream_time
from kit.messages import ENRICHED, message
from kit.receiver import Receiver, Request, http_receiver
from kit.report import Report, require
from kit.stored import assert_layout, parse, render

CLIENT_HEADERS = ("accept-encoding", "connection", "content-length")
NOTHING_OPTIONAL = {
    f"include_{part}": False
    for part in ("metadata", "mission_metadata", "security_labels", "custody")
}
# name -> (sink settings, whether some messages are refused)
SCENARIOS = {
    "envelope": ({}, False),
    "slim-put": (
        {
            "method": "put",
            "user_agent": "conformance/1",
            "headers": {"X-Tenant": "blue"},
            "headers_env": {"Authorization": "RECEIVER_AUTH"},
            "idempotency": {"header": "X-Key", "strategy": "payload_sha256"},
            **NOTHING_OPTIONAL,
        },
        False,
    ),
    "payload-patch": (
        {
            "method": "PATCH",
            "body_format": "payload",
            "idempotency": {"enabled": False, "required": False},
        },
        False,
    ),
    "optional-id": ({"idempotency": {"strategy": "message_id", "required": False}}, False),
    "required-id": ({"idempotency": {"strategy": "message_id"}}, True),
    "size-limit": ({"body_format": "payload", "max_request_bytes": 4096}, True),
}
# Each script is the statuses that one message meets on successive attempts.
RETRIED = [[201], [202], [204], [503, 200], [429, 500, 200], [413]]
REDELIVERED = [[200], [503, 200], [408, 425, 502, 504, 200]]


def labels_match(want: object, got: object) -> bool:
    """nats-sinks joins labels with commas here, though its manual shows semicolons."""
    if isinstance(want, str) and isinstance(got, str):
        return got.replace(";", ",") == want
    return got == want


def described(requests: list[Request]) -> dict[str, dict]:
    return {
        f"request {number:03}": {
            "method": request.method,
            "path": request.path,
            "headers": {k: v for k, v in request.headers.items() if k not in CLIENT_HEADERS},
            "body": parse(f"request {number}", request.body),
        }
        for number, request in enumerate(requests, 1)
    }


def run_trial(lab: Lab, receiver: Receiver, settings: dict, sections: dict, messages) -> Trial:
    url = f"{receiver.url}/in/v1"
    sink = {"type": "http", "url": url, "allow_http_for_local_testing": True, **settings}
    env = {"RECEIVER_AUTH": "Bearer dummy"}
    sections = {"sink": sink, **sections}
    return lab.trial(sections, messages, env=env, prepare=receiver.take, collect=receiver.take)


def check_requests(lab: Lab, receiver: Receiver, report: Report) -> None:
    # nats-sinks cannot put text beyond Latin-1 into a header, so keys stay ASCII.
    plain = [m for m in lab.messages if f"{m.subject}{m.message_id}".isascii()]
    for name, (settings, rejects) in SCENARIOS.items():
        messages = plain if "strategy" in settings.get("idempotency", {}) else lab.messages
        sections = {**ENRICHED, **(ONE_AT_A_TIME if rejects else {})}
        trial = run_trial(lab, receiver, settings, sections, messages)
        masks = {**SENT, "labels": labels_match}
        masks |= dict.fromkeys(("idempotency-key", "idempotency_key"), with_stream_time)
        if "user_agent" not in settings:
            masks["user-agent"] = any_text
        with report.check(f"{name}/requests"):
            require(trial.reference.stored, "faulty scenario: nats-sinks sent nothing")
            assert_same_items(
                described(trial.reference.stored), described(trial.candidate.stored), masks
            )
        if settings.get("body_format") != "payload":
            with report.check(f"{name}/layout"):
                bodies = {f"request {n}": r.body for n, r in enumerate(trial.candidate.stored, 1)}
                assert_layout(bodies, ending="")
        check_dead_letters(report, name, trial, rejects)


def check_statuses(lab: Lab, receiver: Receiver, report: Report) -> None:
    delivery = {"delivery": {"batch_size": 1, "retry_backoff_ms": 10, "retry_backoff_max_ms": 20}}
    for name, scripts, retries in (("retried", RETRIED, 2), ("redelivered", REDELIVERED, 0)):
        messages = [message("status", render(script)) for script in scripts]
        receiver.script = {
            item.data: script for item, script in zip(messages, scripts, strict=False)
        }
        settings = {"body_format": "payload", "retry": {"max_retries": retries, "backoff_ms": 1}}
        settings["idempotency"] = {"strategy": "stream_sequence"}
        trial = run_trial(lab, receiver, settings, delivery, messages)
        with report.check(f"{name}/attempts"):
            want, got = (
                Counter(
                    f"{r.path} {r.body.decode()} {r.headers.get('idempotency-key')}"
                    for r in side.stored
                )
                for side in (trial.reference, trial.candidate)
            )
            assert_same(dict(want), dict(got), exact=True)
        check_dead_letters(report, name, trial, expected=scripts is RETRIED)


def run(options, scratch, report: Report) -> None:
    with open_lab(options, scratch) as lab, http_receiver() as receiver:
        check_requests(lab, receiver, report)
        check_statuses(lab, receiver, report)
