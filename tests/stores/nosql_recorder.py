"""Stands in for an Oracle NoSQL proxy. Oracle's Python SDK decodes and encodes the NSON.

    nosql_recorder.py exists|missing [FOLDER]

The first argument is about the table. With a folder it is the cloud: it writes an OCI config and
an encrypted key there, and refuses a request that the key has not signed. It then speaks TLS, with
the `certificate.pem` and `tls-key.pem` in that folder.
"""

import base64
import json
import re
import ssl
import sys
import threading
from pathlib import Path

from borneo import nson_protocol as names
from borneo.common import ByteInputStream
from borneo.nson import FieldValueCreator, Nson, Proto
from borneo.serdeutil import SerdeUtil

import control

CODE = SerdeUtil.OP_CODE
OPS = {
    CODE.GET: "get",
    CODE.PUT: "put",
    CODE.PUT_IF_ABSENT: "put_if_absent",
    CODE.GET_TABLE: "get_table",
    CODE.TABLE_REQUEST: "create_table",
}
HEADERS = ["authorization", "x-nosql-default-ns", "x-nosql-compartment-id"]
ERROR = SerdeUtil.USER_ERROR
ACTIVE, CREATING = 0, 1

state = control.State()
columns = ["sink_key", "event_json", "stored_at_epoch_ns"] if sys.argv[1] == "exists" else []
public_key = None


class Plain(FieldValueCreator):
    def json_null_value(self):
        self.null_value()


class Typed(Plain):
    """Keeps apart the types of number that JSON would merge."""

    def long_value(self, value):
        self.string_value(f"LONG {value}")

    def number_value(self, value):
        self.string_value(f"NUMBER {value}")


def decode(body, creator):
    stream = ByteInputStream(bytearray(body))
    assert stream.read_short_int() == 4, "the serial version"
    Nson.generate_events_from_nson(stream, creator, False)
    return creator.get_current_value()


def refusal(code):
    return {names.ERROR_CODE: code, names.EXCEPTION: "the server's own words"}


def table(name, table_state):
    schema = {"primaryKey": columns[:1], "fields": [{"name": column} for column in columns]}
    return {
        names.TABLE_NAME: name,
        names.TABLE_STATE: table_state,
        names.TABLE_SCHEMA: json.dumps(schema),
        names.OPERATION_ID: "operation-1",
    }


def answer(op, name, payload, key):
    if op == "create_table":
        made = re.findall(r"(\w+) (?:STRING|JSON|LONG)", payload[names.STATEMENT])
        columns[:] = columns or made
        return table(payload[names.STATEMENT].split()[5], CREATING)
    if not columns:
        return refusal(ERROR.TABLE_NOT_FOUND)
    if op == "get_table":
        return table(name, ACTIVE)
    version = {names.ROW_VERSION: bytearray(b"version")}
    if op == "get":
        row = state.entries.get(key)
        return {names.ROW: {names.VALUE: row, **version}} if row else {}
    # As the real one does, it drops the fields that the table lacks.
    row = {field: value for field, value in payload[names.VALUE].items() if field in columns}
    before = state.put(key, row, op == "put_if_absent")
    return version if before is None or op == "put" else {}


def make_credentials(folder):
    from cryptography.hazmat.primitives import serialization as forms
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 2048)
    locked = forms.BestAvailableEncryption("dummy-passphräse".encode())
    pem = key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, locked)
    (folder / "key.pem").write_bytes(pem)
    (folder / "oci").write_text(
        f"[DEFAULT]\ntenancy=dummy-tenancy\nuser=nobody\nkey_file={folder}/key.pem\n"
        "[WRITER]\nuser = dummy-user\nfingerprint = 00:11\n"
    )
    return key.public_key()


def is_signed(path, headers):
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import padding

    parts = dict(re.findall(r'(\w+)="([^"]*)"', headers.get("authorization", "")))
    if parts.get("keyId") != "dummy-tenancy/dummy-user/00:11":
        return False
    lines = [f"{name}: {headers.get(name, f'post {path}')}" for name in parts["headers"].split()]
    signature, text = base64.b64decode(parts["signature"]), "\n".join(lines).encode()
    try:
        public_key.verify(signature, text, padding.PKCS1v15(), hashes.SHA256())
    except InvalidSignature:
        return False
    return True


class Proxy(control.Handler):
    def do_POST(self):
        body = self.body()
        request = decode(body, Plain())
        head, payload = request[names.HEADER], request[names.PAYLOAD]
        op, name = OPS[head[names.OP_CODE]], head.get(names.TABLE_NAME, "")
        fields = payload.get(names.VALUE) or payload.get(names.KEY) or {}
        key = fields.get(columns[0]) if columns else None
        fault = state.record(
            op,
            key,
            path=self.path,
            table=name,
            headers={header: self.headers.get(header) for header in HEADERS},
            request=decode(body, Typed())[names.PAYLOAD],
        )
        if fault == "cut":
            self.close_connection = True
        elif isinstance(fault, str):
            self.reply(int(fault.removeprefix("HTTP ")), b"the server's own words")
        elif public_key and not is_signed(self.path, self.headers):
            self.send(refusal(ERROR.INVALID_AUTHORIZATION))
        else:
            self.send(refusal(fault) if fault else answer(op, name, payload, key))

    def send(self, response):
        identifier = ("x-nosql-request-id", self.headers["x-nosql-request-id"])
        self.reply(200, Proto.value_to_nson(response), [identifier])


proxy = control.Server(Proxy)
if len(sys.argv) > 2:
    folder = Path(sys.argv[2])
    public_key = make_credentials(folder)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "certificate.pem", folder / "tls-key.pem")
    proxy.socket = tls.wrap_socket(proxy.socket, server_side=True)
threading.Thread(target=proxy.serve_forever, daemon=True).start()
control.serve(state, proxy.server_port, lambda row: json.dumps(row[columns[1]], default=str))
