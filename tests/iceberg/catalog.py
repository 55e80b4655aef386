"""An Iceberg REST catalog over pyiceberg's SQL catalog, which checks and applies every commit.

    catalog.py FOLDER [--token TOKEN] [--client ID:SECRET]

It prints its URL. While FOLDER/fault holds one of these words, commits go wrong:

    refuse      answers 503, and changes nothing
    lose        applies the commit, and answers 504
    overwrite   holds one commit until FOLDER/held is deleted, and then applies it to the table as
                it was, like a catalog that accepts two commits at once
    paths       refuses to create a table with write.data.path, as Lakekeeper does
"""

import argparse
import json
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from pyiceberg import exceptions
from pyiceberg.catalog.rest import CreateTableRequest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.partitioning import UNPARTITIONED_PARTITION_SPEC
from pyiceberg.table import CommitTableRequest, Table

PREFIX = "tenant-1"
# An OAuth2 token is refused after this many requests, long before the time that it states.
USES_OF_A_TOKEN = 5
STATUSES = {
    exceptions.NoSuchTableError: 404,
    exceptions.NoSuchNamespaceError: 404,
    exceptions.TableAlreadyExistsError: 409,
    exceptions.NamespaceAlreadyExistsError: 409,
    exceptions.CommitFailedException: 409,
}

Answer = tuple[int, str]


def error(status: int, message: object) -> Answer:
    body = {"message": str(message), "type": type(message).__name__, "code": status}
    return status, json.dumps({"error": body})


def describe(table: Table) -> Answer:
    location, metadata = json.dumps(table.metadata_location), table.metadata.model_dump_json()
    return 200, f'{{"metadata-location": {location}, "metadata": {metadata}, "config": {{}}}}'


class Catalog:
    def __init__(self, folder: Path, token: str | None, client: str | None) -> None:
        self.folder, self.token, self.client = folder, token, client
        self.uses_left: dict[str, int] = {}
        self.lock = threading.Lock()
        database = f"sqlite:///{folder}/catalog.db"
        self.tables = SqlCatalog("tests", uri=database, warehouse=(folder / "warehouse").as_uri())

    def answer(self, method: str, path: str, login: str, body: bytes) -> Answer:
        steps = [unquote(step) for step in urlsplit(path).path.split("/")[1:]]
        if steps == ["v1", "oauth", "tokens"]:
            return self.grant(parse_qs(body.decode()))
        if not self.admits(login.removeprefix("Bearer ")):
            return error(401, f"{login} is not valid")
        if steps == ["v1", "config"]:
            return 200, json.dumps({"defaults": {}, "overrides": {"prefix": PREFIX}})
        if steps[:3] != ["v1", PREFIX, "namespaces"]:
            return error(404, "no such route")
        try:
            return self.route(method, steps[3:], body)
        except Exception as cause:
            return error(STATUSES.get(type(cause), 400), cause)

    def grant(self, form: dict[str, list[str]]) -> Answer:
        if f"{form['client_id'][0]}:{form['client_secret'][0]}" != self.client:
            return 401, json.dumps({"error": "invalid_client"})
        token = secrets.token_hex()
        self.uses_left[token] = USES_OF_A_TOKEN
        return 200, json.dumps({"access_token": token, "token_type": "bearer", "expires_in": 3600})

    def admits(self, token: str) -> bool:
        if self.uses_left.get(token):
            self.uses_left[token] -= 1
            return True
        return token == self.token or not (self.token or self.client)

    def route(self, method: str, steps: list[str], body: bytes) -> Answer:
        namespace = tuple(steps[0].split("\x1f")) if steps else ()
        name = (*namespace, *steps[2:])
        if (method, len(steps)) == ("POST", 3):
            return self.commit(name, CommitTableRequest.model_validate_json(body))
        with self.lock:
            match method, len(steps):
                case "POST", 0:
                    self.tables.create_namespace(tuple(json.loads(body)["namespace"]))
                    return 200, body.decode()
                case "POST", 2:
                    return self.create(namespace, json.loads(body))
                case "GET", 3:
                    return describe(self.tables.load_table(name))
                case "DELETE", 3:
                    self.tables.drop_table(name)
                    return 204, ""
        return error(405, "no such call")

    def create(self, namespace: tuple[str, ...], body: dict[str, Any]) -> Answer:
        optional = dict.fromkeys(["location", "partition-spec", "write-order"])
        request = CreateTableRequest.model_validate(optional | body)
        if self.fault() == "paths" and "write.data.path" in request.properties:
            return error(409, "write.data.path is not supported")
        table = self.tables.create_table(
            (*namespace, request.name),
            request.table_schema,
            request.location,
            request.partition_spec or UNPARTITIONED_PARTITION_SPEC,
            properties=request.properties,
        )
        return describe(table)

    def fault(self) -> str | None:
        switch = self.folder / "fault"
        return switch.read_text() if switch.exists() else None

    def commit(self, name: tuple[str, ...], request: CommitTableRequest) -> Answer:
        fault = self.fault()
        if fault == "refuse":
            return error(503, "the catalog is down")
        earlier = self.hold(name) if fault == "overwrite" else None
        with self.lock:
            if earlier:
                self.tables.drop_table(name)
                self.tables.register_table(name, earlier)
            table = self.tables.load_table(name)
            # Unlike the catalog's own call, this also deletes old metadata, as servers do.
            table._do_commit(request.updates, request.requirements)
        return error(504, "the answer is lost") if fault == "lose" else describe(table)

    def hold(self, name: tuple[str, ...]) -> str:
        earlier, held = self.tables.load_table(name).metadata_location, self.folder / "held"
        (self.folder / "fault").unlink()
        held.touch()
        while held.exists():
            time.sleep(0.01)
        return earlier


def serve(catalog: Catalog) -> None:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def respond(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            login = self.headers.get("Authorization", "")
            status, text = catalog.answer(self.command, self.path, login, body)
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())

        do_GET = do_POST = do_DELETE = respond

        def log_message(self, *_: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(f"serving http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--token")
    parser.add_argument("--client")
    serve(Catalog(**vars(parser.parse_args())))
