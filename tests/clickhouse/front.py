"""Serves a current ClickHouse engine over ClickHouse's HTTP interface, on loopback.

    PYTHONPATH=$(scripts/obtain chdb) $(scripts/obtain venv)/bin/python tests/clickhouse/front.py \\
        FOLDER [PORT]

It prints its port. The users are `default`, without a password, and `sink`, with `dummy`. A
`Distributed` table can name the cluster `here`. There is no Keeper, and so no replicated table.

A test posts JSON to `/control`, and gets back the queries of `sink` and how many are held:

- `tls`: a file with a certificate and its key. The answer has the `tls_port` that serves with it.
- `profile`: the settings of the user `sink`, such as `{"async_insert": 1}`.
- `fault`: what befalls the next inserts of `sink` that have all their rows, `times` times or for
  ever. With `hold`, one waits before its commit until the fault is replaced, also if its client
  dies. With `delay_ms`, it waits that long. `answer` is `error`, `error_after_200` or `none`. It
  comes in place of the commit or, with `commits`, after it. An error has `code` and `name`.
  With `on_its_way`, an insert meets the fault before the server has begun it.
"""

import json
import re
import ssl
import sys
import threading
import time
import uuid
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import bodies
from engine import Engine, Insert, Query
from errors import Failure

PASSWORDS = {"default": "", "sink": "dummy"}
NOT_SETTINGS = {
    *("query", "query_id", "database", "default_format", "user", "password", "quota_key", "role"),
    *("compress", "decompress", "buffer_size", "wait_end_of_query", "stacktrace"),
}
# A server may fill a buffer of this size before it parses a statement, and so before it lists it.
BUFFER_BYTES = 1 << 20
MAX_QUERY_BYTES = 262_144
INSERT = re.compile(rb"\s*((?:/\*.*?\*/\s*)?INSERT\s.*?)\sFORMAT\s+(\w+)[ \t]*\r?\n", re.I | re.S)
EXCEPTION_TAG = "abcdefghijklmnop"


class Control:
    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.profile: dict[str, object] = {}
        self.fault: dict | None = None
        self.orders = 0
        self.held = 0
        self.queries: list[dict] = []

    def obey(self, order: dict) -> dict:
        with self.changed:
            self.profile = order.get("profile", self.profile)
            if "fault" in order:
                self.fault, self.orders = order["fault"], self.orders + 1
                self.changed.notify_all()
            return {"held": self.held, "queries": [dict(it) for it in self.queries]}

    def meet_fault(self) -> dict:
        """Does the fault's waiting, and returns it."""
        with self.changed:
            fault, orders = self.fault or {}, self.orders
            if "times" in fault:
                self.fault = {**fault, "times": fault["times"] - 1} if fault["times"] > 1 else None
            if fault.get("hold"):
                self.held += 1
                self.changed.wait_for(lambda: self.orders > orders)
                self.held -= 1
        time.sleep(fault.get("delay_ms", 0) / 1000)
        return fault


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Front"

    def do_GET(self) -> None:
        self.do_POST()

    def do_POST(self) -> None:
        url, body = urlsplit(self.path), bodies.pieces(self)
        self.fault, self.entry = {}, {}
        try:
            if url.path == "/control":
                order = json.loads(b"".join(body))
                seen = self.server.control.obey(order)
                if "tls" in order:
                    seen["tls_port"] = self.server.serve_tls(order["tls"])
                self.reply(200, json.dumps(seen).encode())
            elif self.command == "GET" and not url.query:
                self.reply(200, b"Ok.\n")
            else:
                self.serve(dict(parse_qsl(url.query, keep_blank_values=True)), body)
        except ConnectionError:
            self.close_connection = True

    def serve(self, given: dict[str, str], body: Iterator[bytes]) -> None:
        try:
            answer = self.run(given, body)
            if "answer" in self.fault:
                raise self.injected()
        except Failure as failure:
            self.entry["error"] = failure.code
            # The server too reads the rest of the request before it reports an error.
            for _ in body:
                pass
            self.report(failure)
        else:
            self.reply(200, answer)

    def run(self, given: dict[str, str], body: Iterator[bytes]) -> bytes:
        user, methods = self.log_in(given), set()
        if self.headers.get_content_type() == "multipart/form-data":
            given = given | bodies.form_fields(self.headers["Content-Type"], body)
        if given.get("decompress") == "1":
            body = bodies.decompressed(body, methods)
        start = bytearray(given["query"].encode() + b"\n" if "query" in given else b"")
        while len(start) < BUFFER_BYTES and (piece := next(body, None)) is not None:
            start += piece
        insert = INSERT.match(start)
        text = start[: insert.end()] if insert else start
        if len(text) > int(given.get("max_query_size", MAX_QUERY_BYTES)):
            raise Failure.of(62, "Max query size exceeded", "SYNTAX_ERROR")
        if not insert:
            text += b"".join(body)
        query = self.query(user, text.decode(errors="replace").strip(), given)
        self.entry = {"query": query.text[:1000], "given": given, "methods": sorted(methods)}
        if user == "sink":
            self.server.control.queries.append(self.entry)
        engine = self.server.engine
        fault = self.server.control.fault if insert and user == "sink" else None
        before_commit = self.meet_fault if fault else None
        if fault and fault.get("on_its_way"):
            self.meet_fault()
            before_commit = None
        with engine.listed(query):
            if not insert:
                return engine.answer(query, given.get("default_format", "TabSeparated"))
            data = chain([bytes(start[insert.end() :])], body)
            insert = Insert(insert[1].decode(), insert[2].decode(), data, before_commit)
            self.entry["rows"] = engine.insert(query, insert)
            return b""

    def log_in(self, given: dict[str, str]) -> str:
        user, password = given.get("user", "default"), given.get("password", "")
        if "X-ClickHouse-User" in self.headers or "X-ClickHouse-Key" in self.headers:
            user = self.headers.get("X-ClickHouse-User", "")
            password = self.headers.get("X-ClickHouse-Key", "")
        elif basic := self.headers.get("Authorization"):
            user, _, password = b64decode(basic.split()[-1]).decode().partition(":")
        if PASSWORDS.get(user) != password:
            text = (
                "Authentication failed: password is incorrect, or there is no user with such name"
            )
            raise Failure.of(516, f"{user}: {text}", "AUTHENTICATION_FAILED")
        return user

    def query(self, user: str, text: str, given: dict[str, str]) -> Query:
        profile = self.server.control.profile if user == "sink" else {}
        settings, parameters = [(name, str(value)) for name, value in profile.items()], {}
        for name, value in given.items():
            if name.startswith("param_"):
                parameters[name.removeprefix("param_")] = value
            elif name not in NOT_SETTINGS:
                settings.append((name, value))
        if self.command == "GET":
            settings.append(("readonly", "2"))
        database = given.get("database") or self.headers.get("X-ClickHouse-Database", "default")
        query_id = given.get("query_id") or str(uuid.uuid4())
        return Query(query_id, user, text, database, settings, parameters)

    def meet_fault(self) -> None:
        self.fault = self.server.control.meet_fault()
        if "answer" in self.fault and not self.fault.get("commits"):
            raise self.injected()

    def injected(self) -> Failure:
        code, name = self.fault.get("code", 999), self.fault.get("name", "KEEPER_EXCEPTION")
        return Failure.of(code, "The test asked for this", name)

    def report(self, failure: Failure) -> None:
        if self.fault.get("answer") == "none":
            self.close_connection = True
        elif self.fault.get("answer") == "error_after_200":
            # The chunk that would end the body is left out.
            text = failure.after_a_200(EXCEPTION_TAG)
            self.begin(200, {"Transfer-Encoding": "chunked"})
            self.wfile.write(b"%x\r\n%b\r\n" % (len(text), text))
            self.close_connection = True
        else:
            self.reply(
                failure.status, failure.body(), {"X-ClickHouse-Exception-Code": failure.code}
            )

    def reply(self, status: int, body: bytes, headers: dict[str, object] | None = None) -> None:
        self.begin(status, {"Content-Length": len(body), **(headers or {})})
        self.wfile.write(body)

    def begin(self, status: int, headers: dict[str, object]) -> None:
        self.send_response(status)
        self.send_header("X-ClickHouse-Exception-Tag", EXCEPTION_TAG)
        self.send_header("X-ClickHouse-Timezone", "UTC")
        if "rows" in self.entry:
            summary = {"written_rows": str(self.entry["rows"])}
            self.send_header("X-ClickHouse-Summary", json.dumps(summary))
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_: object) -> None:
        pass


class Front(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, folder: Path, port: int) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        folder.mkdir(parents=True, exist_ok=True)
        self.control = Control()
        self.engine = Engine(folder.resolve(), self.server_port)

    def serve_tls(self, certificate: str) -> int:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate)
        twin = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        twin.control, twin.engine = self.control, self.engine
        twin.socket = context.wrap_socket(twin.socket, server_side=True)
        threading.Thread(target=twin.serve_forever, daemon=True).start()
        return twin.server_port


if __name__ == "__main__":
    front = Front(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0)
    print(f"listening on {front.server_port}", flush=True)
    front.serve_forever()
