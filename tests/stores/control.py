"""What both recorders share: the entries, the calls that arrived, and a fault to inject.

A test posts `{"fault": ...}` or `{"reset": true}` to the control port, and gets the state back.
A fault has `answer`, and optionally the `op` and the `key` that it hits, and how many `times`.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG_SECONDS = 600


class State:
    def __init__(self):
        self.lock = threading.RLock()
        self.entries = {}
        self.calls = []
        self.fault = None

    def record(self, op, key=None, **details):
        """Returns the answer of the fault that hits this call, if any."""
        with self.lock:
            self.calls.append({"op": op, "key": key, **details})
            fault = self.fault
            if not fault or fault.get("op", op) != op or fault.get("key", key) != key:
                return None
            if "times" in fault:
                fault["times"] -= 1
                if fault["times"] == 0:
                    self.fault = None
        if fault["answer"] == "hang":
            threading.Event().wait(HANG_SECONDS)
        return fault["answer"]

    def put(self, key, value, only_if_absent):
        """Returns what the key held before."""
        with self.lock:
            before = self.entries.get(key)
            if before is None or not only_if_absent:
                self.entries[key] = value
            return before


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def body(self):
        return self.rfile.read(int(self.headers["content-length"]))

    def reply(self, status, body, headers=()):
        self.send_response(status)
        for name, value in [*headers, ("content-length", len(body))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)


def serve(state, service_port, document_of):
    """Prints the two ports, and answers on the control port for ever."""

    class Control(Handler):
        def do_POST(self):
            order = json.loads(self.body())
            with state.lock:
                state.fault = order.get("fault", state.fault)
                documents = {key: document_of(value) for key, value in state.entries.items()}
                seen = json.dumps({"calls": state.calls, "documents": documents})
                if order.get("reset"):
                    state.entries.clear()
                state.calls.clear()
            self.reply(200, seen.encode())

    control = Server(Control)
    print(f"listening {service_port} {control.server_port}", flush=True)
    control.serve_forever()
