"""S3 sink against MinIO: keys, bodies, content headers and object metadata."""

import os
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import boto3

from kit.checks import check_dead_letters
from kit.compare import assert_same_items, assert_same_names
from kit.lab import ONE_AT_A_TIME, Outcome, open_lab
from kit.masks import CLOCKS
from kit.messages import ENRICHED
from kit.processes import ACCESS_KEY, SECRET_KEY, environment
from kit.report import Report, require
from kit.servers import HOST, minio
from kit.stored import assert_layout, parse

BUCKET = "conformance"
REGION = "us-east-1"
BY_HASH = {"key_strategy": "payload_sha256"}
# name -> (sink settings, whether some messages are refused)
SCENARIOS = {
    "defaults": ({}, False),
    "gzip-sidecar": (
        {
            "key_strategy": "stream_sequence",
            "prefix": "site=a/events",
            "key_prefix": "blue",
            "compression": "gzip",
            "object_suffix": ".json.gz",
            "metadata_mode": "sidecar",
            "object_metadata": {"Team": "data"},
        },
        False,
    ),
    "payload-by-id": (
        {"key_strategy": "message_id", "object_format": "payload", "metadata_mode": "none"},
        True,
    ),
    "by-hash-skip": (BY_HASH, False),
    "by-hash-replace": ({**BY_HASH, "duplicate_policy": "replace"}, False),
    "by-hash-fail": ({**BY_HASH, "duplicate_policy": "fail_existing"}, True),
}


class Bucket:
    def __init__(self, port: int, scratch: Path) -> None:
        self.endpoint = f"http://{HOST}:{port}"
        with patch.dict(os.environ, environment(scratch), clear=True):
            self.client = boto3.client(
                "s3",
                endpoint_url=self.endpoint,
                region_name=REGION,
                aws_access_key_id=ACCESS_KEY,
                aws_secret_access_key=SECRET_KEY,
            )
        self.client.create_bucket(Bucket=BUCKET)

    def close(self) -> None:
        self.client.close()

    def keys(self) -> list[str]:
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET)
        return [entry["Key"] for page in pages for entry in page.get("Contents", [])]

    def empty(self, _directory: Path) -> None:
        for key in self.keys():
            self.client.delete_object(Bucket=BUCKET, Key=key)

    def dump(self, _directory: Path) -> dict[str, dict]:
        objects = {}
        for key in self.keys():
            found = self.client.get_object(Bucket=BUCKET, Key=key)
            fields = {
                name: found.get(name) for name in ("ContentType", "ContentEncoding", "Metadata")
            }
            objects[key] = {**fields, "body": found["Body"].read()}
        return objects

    def sink(self, settings: dict) -> dict:
        return {
            "type": "s3",
            "bucket": BUCKET,
            "endpoint_url": self.endpoint,
            "allow_http_for_local_testing": True,
            "region_name": REGION,
            "credential_mode": "environment",
            "aws_access_key_id_env": "AWS_ACCESS_KEY_ID",
            "aws_secret_access_key_env": "AWS_SECRET_ACCESS_KEY",
            **settings,
        }


def parsed(outcome: Outcome) -> dict[str, dict]:
    return {key: {**item, "body": parse(key, item["body"])} for key, item in outcome.stored.items()}


def run(options, scratch, report: Report) -> None:
    with (
        minio(options.minio, scratch) as port,
        closing(Bucket(port, scratch)) as bucket,
        open_lab(options, scratch) as lab,
    ):
        for name, (settings, rejects) in SCENARIOS.items():
            sections = {"sink": bucket.sink(settings), **ENRICHED}
            sections |= ONE_AT_A_TIME if rejects else {}
            # The duplicate policies differ only on a repeated message.
            repeats = [item for item in lab.messages if item.subject == "ev.repeat"]
            messages = repeats if "duplicate_policy" in settings else lab.messages
            trial = lab.trial(sections, messages, prepare=bucket.empty, collect=bucket.dump)
            with report.check(f"{name}/keys"):
                require(trial.reference.stored, "faulty scenario: nats-sinks stored nothing")
                assert_same_names(trial.reference.stored, trial.candidate.stored)
            with report.check(f"{name}/objects"):
                assert_same_items(parsed(trial.reference), parsed(trial.candidate), CLOCKS)
            if settings.get("object_format") != "payload":
                with report.check(f"{name}/layout"):
                    require(trial.candidate.stored, "nothing was stored")
                    for key, item in trial.candidate.stored.items():
                        assert_layout({key: item["body"]}, gzipped=key.endswith(".gz"), ending="")
            check_dead_letters(report, name, trial, rejects)
