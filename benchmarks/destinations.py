"""Files, endpoints and buckets: how to empty each, how to count what it holds, and its ceiling."""

import json
import re
import shutil
import sys
import urllib.request
from abc import ABC, abstractmethod
from pathlib import Path

from isolation import ROOT, obtain
from kit.processes import ACCESS_KEY, SECRET_KEY
from kit.report import require
from kit.servers import HOST
from lab import CONSUMER, Command, Lab
from streams import Stream
from turn import Turn

LOOPBACK = {"allow_http_for_local_testing": True}
ORDER_ID = re.compile(rb"o-\d{9}")
ORDER_TYPES = {
    "id": "text",
    "customer": "text",
    "status": "text",
    "amount": "float",
    "express": "boolean",
    "created_at": "timestamp",
    "items": "json",
    "note": "text",
}


def typed(*names: str) -> list[dict]:
    return [{"name": name, "from": f"$.{name}", "type": ORDER_TYPES[name]} for name in names]


def ask(url: str, body: bytes | None = None) -> bytes:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, body) as answer:
        return answer.read()


class Destination(ABC):
    """`settings` are the sink's, and `sections` stand beside it in the config."""

    is_finite = False

    def __init__(self, lab: Lab, sections: dict | None = None, **settings: object) -> None:
        self.lab, self.sections, self.settings = lab, sections or {}, settings

    @abstractmethod
    def empty(self) -> dict:
        """Makes an empty place, and returns the sink's config for it."""

    @abstractmethod
    def count(self) -> int:
        """The distinct messages in that place."""

    def command(self, program: Path, stream: Stream) -> Command:
        """Empties the place, and says how nats-sink or nats-sinks fills it."""
        sink = {**self.empty(), **self.settings}
        return self.lab.run_command(program, stream, {"sink": sink, **self.sections})

    def ceiling(self, stream: Stream) -> float:
        """The most messages a second. By default they are only pulled, appended and synced."""
        path = self.lab.scratch / "pulled"
        source = [str(self.lab.nats_port), stream.name, CONSUMER, str(stream.count)]
        rate = Turn(self.lab, stream, [self.lab.ceiling, "store", *source, path]).run()["rate"]
        require(count_orders([path]) == stream.count, "the ceiling did not store every message")
        path.unlink()
        return rate

    def expect(self, count: int) -> None:
        found = self.count()
        require(found == count, f"{found} of {count} messages were stored")

    def reuse_folder(self) -> Path:
        """For a few large files, whose room is needed again."""
        folder = self.lab.scratch / "reused"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        return folder


def count_orders(paths: list[Path]) -> int:
    ids = set()
    for path in paths:
        with path.open("rb", buffering=1 << 20) as lines:
            ids.update(found[0] for line in lines if (found := ORDER_ID.search(line)))
    return len(ids)


class Files(Destination):
    """Nothing is deleted before the end: ext4 makes files slowly after many were deleted."""

    PATTERN = "[!.]*.json"

    def empty(self) -> dict:
        self.folder = self.lab.folder()
        return {"type": "file", "directory": str(self.folder)}

    def count(self) -> int:
        return sum(path.stat().st_size > 0 for path in self.folder.rglob(self.PATTERN))

    def ceiling(self, stream: Stream) -> float:
        sample = next(self.folder.rglob(self.PATTERN))
        self.empty()
        seconds = self.lab.call(self.lab.ceiling, "files", self.folder, sample, stream.count)
        self.expect(stream.count)
        return stream.count / float(seconds)


def send(lab: Lab, port: int, requests: bytes, count: int, connections: int) -> float:
    path = lab.scratch / "requests"
    path.write_bytes(requests)
    return count / float(lab.call(lab.ceiling, "send", port, path, count, connections))


class Http(Destination):
    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.lab.receiver_port}/events"

    def take(self) -> tuple[int, int, bytes]:
        """Since the last call: how many requests, how many keys, and the first request."""
        requests, keys, first = ask(self.url).split(b" ", 2)
        return int(requests), int(keys), first

    def empty(self) -> dict:
        self.take()
        return {"type": "http", "url": self.url, **LOOPBACK}

    def count(self) -> int:
        _, keys, self.sample = self.take()
        return keys

    def ceiling(self, stream: Stream) -> float:
        rate = send(self.lab, self.lab.receiver_port, self.sample, stream.count, 1)
        require(self.take()[0] == stream.count, "the receiver missed requests")
        return rate


class S3(Destination):
    REGION = "us-east-1"
    CONNECTIONS = 32

    def __init__(self, lab: Lab) -> None:
        # The import takes a second, which the other cases are spared.
        import boto3
        from botocore.config import Config

        super().__init__(lab)
        self.host = f"{HOST}:{lab.minio_port}"
        session = boto3.Session(ACCESS_KEY, SECRET_KEY, region_name=self.REGION)
        direct = Config(proxies={})
        self.client = session.client("s3", endpoint_url=f"http://{self.host}", config=direct)

    def empty(self) -> dict:
        self.bucket = f"bench-{self.lab.folder().name}"
        self.client.create_bucket(Bucket=self.bucket)
        return {
            "type": "s3",
            "bucket": self.bucket,
            "endpoint_url": f"http://{self.host}",
            "region_name": self.REGION,
            "credential_mode": "environment",
            "aws_access_key_id_env": "AWS_ACCESS_KEY_ID",
            "aws_secret_access_key_env": "AWS_SECRET_ACCESS_KEY",
            **LOOPBACK,
        }

    def count(self) -> int:
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket)
        self.keys = [item["Key"] for page in pages for item in page.get("Contents", [])]
        return len(self.keys)

    def signed_put(self, key: str, body: bytes) -> bytes:
        from botocore.auth import S3SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import Credentials

        path = f"/{self.bucket}/{urllib.request.quote(key)}"
        headers = {"Host": self.host, "Content-Length": str(len(body)), "If-None-Match": "*"}
        request = AWSRequest("PUT", f"http://{self.host}{path}", headers, body)
        S3SigV4Auth(Credentials(ACCESS_KEY, SECRET_KEY), "s3", self.REGION).add_auth(request)
        lines = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
        return f"PUT {path} HTTP/1.1\r\n{lines}\r\n".encode() + body

    def ceiling(self, stream: Stream) -> float:
        body = self.client.get_object(Bucket=self.bucket, Key=self.keys[0])["Body"].read()
        self.empty()
        requests = b"".join(self.signed_put(key, body) for key in self.keys)
        rate = send(self.lab, self.lab.minio_port, requests, stream.count, self.CONNECTIONS)
        self.expect(stream.count)
        return rate


class JsonLines(Destination):
    def empty(self) -> dict:
        self.folder = self.reuse_folder()
        return {"type": "archive", "url": self.folder.as_uri(), "format": "jsonl"}

    def count(self) -> int:
        return count_orders(list(self.folder.rglob("*.jsonl")))


class Parquet(Destination):
    """With a typed column for each field of an order."""

    def empty(self) -> dict:
        self.folder = self.reuse_folder()
        return {"type": "archive", "url": self.folder.as_uri(), "fields": typed(*ORDER_TYPES)}

    def count(self) -> int:
        with self.lab.duckdb.connect() as database:
            query = f"SELECT count(DISTINCT id) FROM '{self.folder}/**/*.parquet'"
            return database.sql(query).fetchall()[0][0]


class Iceberg(Destination):
    def empty(self) -> dict:
        # The catalog outlives the turn, so each has a new table.
        self.folder, name = self.reuse_folder(), self.lab.folder().name
        table = {"catalog": self.lab.catalog_url, "table": f"shop.orders{name}", **LOOPBACK}
        return {"type": "archive", "url": (self.folder / name).as_uri(), "iceberg": table}

    def count(self) -> int:
        newest = max(self.folder.rglob("*.metadata.json"), key=lambda path: path.name)
        python = ["env", f"PYTHONPATH={obtain('pyiceberg')}", sys.executable]
        table = json.dumps({"metadata": str(newest)})
        answer = self.lab.call(*python, ROOT / "tests/iceberg/engine.py", table, "count")
        return json.loads(answer)["count"]
