"""Foundry and Gotham sinks: what a receiver sees from them, nats-sinks and the vendor's SDKs."""

import json
from pathlib import Path
from urllib.parse import parse_qs

from kit.checks import check_dead_letters
from kit.compare import assert_same, assert_same_items
from kit.lab import ONE_AT_A_TIME, Lab, open_lab
from kit.masks import SENT, with_stream_time
from kit.messages import ENRICHED, message
from kit.processes import last_words, run_once
from kit.receiver import Receiver, Request, http_receiver
from kit.report import Report, Skip, require
from kit.stored import parse

SDK_CALLER = Path(__file__).parents[2] / "vendor_clients" / "palantir.py"
TOKEN_PATH = "/multipass/api/oauth2/token"
OBJECT_PATH = "/api/gotham/v1/objects/types/com.example.event"
DATASET = "ri.foundry.main.dataset.c26f11c8-cdb3-4f44-9f5d-9816ea1c82da"
PUBLISH_PATH = f"/api/v2/highScale/streams/datasets/{DATASET}/streams/master/publishRecords"
SCOPE = "api:streams-write"
ENV = {"TOKEN": "dummy", "CLIENT_ID": "dummy id&=", "CLIENT_SECRET": "dummy+secret"}
COMPARED_HEADERS = ("authorization", "content-type")
OPTIONAL_PARTS = ("metadata", "mission_metadata", "security_labels", "custody")
NOTHING_OPTIONAL = {f"include_{part}": False for part in OPTIONAL_PARTS}
PARTS = ("subject", "payload", "payload_info", "priority", "classification", "labels")
PARTS += ("labels_list", *OPTIONAL_PARTS)
MASKS = SENT | dict.fromkeys(("nats_sinks_record_key", "external_id", "title"), with_stream_time)


def oauth2(url: str, scope: str = SCOPE) -> dict:
    return {
        "auth_mode": "oauth2_client_credentials",
        "oauth2_token_url": url + TOKEN_PATH,
        "oauth2_client_id_env": "CLIENT_ID",
        "oauth2_client_secret_env": "CLIENT_SECRET",
        "oauth2_scope": scope,
    }


def scenarios(url: str) -> dict[str, tuple[dict, bool]]:
    """name -> (sink, whether some messages are refused)"""
    bearer = {"bearer_token_env": "TOKEN"}
    foundry = {"type": "foundry", "stream_push_url": f"{url}/push"}
    gotham = {"type": "gotham", "gotham_base_url": url, "object_type": "com.example.event"}
    gotham |= {f"{part}_property_type": f"p.{part}" for part in ("external_id", *PARTS)}
    renamed = {f"{part}_field": f"my_{part}" for part in ("record_key", "subject", "labels")}
    slim_gotham = {"validation_mode": "LENIENT", "security_portion_markings": ["B", "A"]}
    slim_gotham |= {"object_title_prefix": "é:", "max_title_length": 32}
    slim = {**oauth2(url), **NOTHING_OPTIONAL}
    return {
        "foundry": ({**foundry, **bearer, "batch_size": 7}, False),
        "foundry-slim": ({**foundry, **slim, **renamed, "record_key_strategy": "message_id"}, True),
        "gotham": ({**gotham, **bearer}, False),
        "gotham-slim": (
            {**gotham, **slim, **slim_gotham, "external_id_strategy": "payload_sha256"},
            True,
        ),
    }


def described(request: Request) -> dict:
    is_form = request.path == TOKEN_PATH
    return {
        "line": f"{request.method} {request.path}",
        "headers": {name: request.headers.get(name) for name in COMPARED_HEADERS},
        "body": parse_qs(request.body.decode()) if is_form else parse(request.path, request.body),
    }


def records_in(requests: list[Request]) -> dict[str, dict]:
    """One entry for each record, since batches fall differently, and one for the last login."""
    logins = [described(r) for r in requests if r.path == TOKEN_PATH]
    records = []
    for seen in (described(r) for r in requests if r.path != TOKEN_PATH):
        body = seen["body"]
        if isinstance(body, list):
            records += [{**seen, "body": item, "members": list(item["value"])} for item in body]
        else:
            named = {item["propertyType"][2:]: item["value"] for item in body["properties"]}
            members = [*body, *named]
            records.append({**seen, "body": {**body, "properties": named}, "members": members})
    return {f"item {number:03}": item for number, item in enumerate(logins[-1:] + records)}


def check_against_nats_sinks(lab: Lab, receiver: Receiver, report: Report) -> None:
    for name, (sink, rejects) in scenarios(receiver.url).items():
        sections = {"sink": {**sink, "allow_http_for_local_testing": True}, **ENRICHED}
        if rejects:
            sections |= ONE_AT_A_TIME
            sections["sink"]["payload_mode"] = "json_only"
        trial = lab.trial(sections, env=ENV, prepare=receiver.take, collect=receiver.take)
        with report.check(f"{name}/requests"):
            require(trial.reference.stored, "faulty scenario: nats-sinks sent nothing")
            want, got = records_in(trial.reference.stored), records_in(trial.candidate.stored)
            assert_same_items(want, got, MASKS)
        check_dead_letters(report, name, trial, rejects)


def check_against_the_sdks(lab: Lab, receiver: Receiver, python: Path) -> None:
    lab.client.replace_stream("EVENTS", "ev.>")
    for number in range(3):
        lab.client.publish(message("sdk", f'{{"n":{number},"big":9007199254740993,"t":"é"}}'))
    # The SDKs add this scope to those that they are given.
    login = oauth2(receiver.url, f"{SCOPE} offline_access")
    sink = {"type": "foundry", "stream_push_url": receiver.url + PUBLISH_PATH, **login}
    sections = {"sink": {**sink, "allow_http_for_local_testing": True}}
    how = {"env": ENV, "prepare": receiver.take, "collect": receiver.take}
    our_login, our_publish = map(described, lab.consume(lab.candidate, sections, **how).stored[:2])
    records = our_publish["body"]["records"]
    require(records[0]["payload"]["n"] == 0, "a record's fields must not be wrapped")

    arguments = [receiver.url.removeprefix("http://"), ENV["CLIENT_ID"], ENV["CLIENT_SECRET"]]
    arguments += [SCOPE, DATASET, json.dumps(records)]
    ran = run_once([python, "-P", SDK_CALLER, *arguments], lab.new_directory(), timeout=120)
    require(ran.returncode == 0, f"the SDKs failed: {last_words(ran.stderr)}")
    theirs = [described(request) for request in receiver.take()]
    assert_same(theirs, [our_login, our_publish, our_login], exact=True)


def run(options, scratch, report: Report) -> None:
    with open_lab(options, scratch) as lab, http_receiver() as receiver:
        receiver.replies = {
            TOKEN_PATH: b'{"access_token":"granted","token_type":"bearer","expires_in":3600}',
            OBJECT_PATH: b'{"primaryKey":"ri.gotham.1"}',
        }
        check_against_nats_sinks(lab, receiver, report)
        if not options.palantir_python:
            raise Skip("only the comparison with Palantir's SDKs (pass --palantir-python)")
        with report.check("sdks/requests"):
            check_against_the_sdks(lab, receiver, options.palantir_python)
