"""Encodes values with each format's own library, in the working directory.

It writes the schemas there, and prints a JSON line for each message: its rule, headers and body,
and the JSON that it must decode to. That is text, so that no parser rounds its numbers.
"""

import base64
import gzip
import importlib
import io
import json
import math
import struct
import sys
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import cbor2
import cramjam
import fastavro
import grpc_tools
import msgpack
import zstandard
from grpc_tools import protoc

AT = datetime(2026, 2, 3, 4, 5, 6, 123456, UTC)
AT_JSON = '"2026-02-03T04:05:06.123456Z"'
ID = UUID("01234567-89ab-cdef-0123-456789abcdef")

MONEY_PROTO = 'syntax = "proto3"; package shop; message Money { sint64 cents = 1; }'
ORDER_PROTO = """syntax = "proto3"; package shop;
import "parts/money.proto";
import "google/protobuf/any.proto"; import "google/protobuf/duration.proto";
import "google/protobuf/struct.proto"; import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
enum State { NEW = 0; PAID = 1; }
message Order {
  uint64 order_id = 1; int32 change = 2; string note = 3; bytes data = 4; float ratio = 5;
  repeated double limits = 6; repeated State states = 7; map<int64, Money> by_year = 8;
  optional int32 count = 9; oneof payer { string card = 10; Money cash = 11; }
  google.protobuf.Timestamp at = 12; google.protobuf.Duration took = 13;
  google.protobuf.Struct more = 14; repeated google.protobuf.Any any = 15;
  google.protobuf.Int64Value wrapped = 16; State state = 17;
}"""


def logical(kind, name, /, **more):
    return {"type": kind, "logicalType": name, **more}


def record(name, **fields):
    members = [{"name": key, "type": kind} for key, kind in fields.items()]
    return {"type": "record", "name": name, "namespace": "shop", "fields": members}


AVRO = record(
    "Order",
    id="long",
    ratio="float",
    data="bytes",
    price=logical("bytes", "decimal", precision=30, scale=4),
    fee=logical("fixed", "decimal", name="Fee", size=4, precision=6, scale=2),
    second_fee="Fee",
    at=logical("long", "timestamp-micros"),
    local=logical("long", "local-timestamp-millis"),
    day=logical("int", "date"),
    clock=logical("int", "time-millis"),
    uuid=logical("string", "uuid"),
    state={"type": "enum", "name": "State", "symbols": ["NEW", "PAID"]},
    tags={"type": "map", "values": ["null", "string", "long"]},
    parts={"type": "array", "items": record("Part", next=["null", "Part"])},
)


def case(rule, body, expected, headers=()):
    body = base64.b64encode(bytes(body)).decode()
    print(json.dumps({"rule": rule, "headers": list(headers), "body": body, "json": expected}))


def compression():
    text = json.dumps({"note": "é" * 100_000}, ensure_ascii=False)
    plain = text.encode()
    block = bytes(cramjam.snappy.compress_raw(plain))
    java = b"\x82SNAPPY\0" + struct.pack(">iii", 1, 1, len(block)) + block
    streamed = zstandard.ZstdCompressor(write_checksum=True).compressobj()
    for name, body in [
        ("gzip", gzip.compress(plain[:9]) + gzip.compress(plain[9:])),
        ("zstd", zstandard.compress(plain)),
        ("zstd", streamed.compress(plain) + streamed.flush()),
        ("snappy", block),
        ("snappy", cramjam.snappy.compress(plain)),
        ("snappy", java),
        ("s2", block),
    ]:
        case({"compression": name}, body, text)
    twice = zstandard.compress(gzip.compress(msgpack.packb([1])))
    rule = {"compression": "header", "format": "msgpack"}
    case(rule, twice, "[1]", [("content-encoding", "GZIP, zstd")])
    case(rule, msgpack.packb([2]), "[2]")


def schemaless():
    common = [2**64 - 1, -(2**63), 0.1, math.nan, -math.inf, "é\n", b"\xff\0", {1: None}, AT]
    start = (
        '[18446744073709551615,-9223372036854775808,0.1,"NaN","-Infinity","é\\n","/wA=",'
        f'{{"1":null}},{AT_JSON}'
    )
    more = [msgpack.Timestamp(-1, 1), msgpack.Timestamp(1), msgpack.ExtType(7, b"abc")]
    end = '"1969-12-31T23:59:59.000000001Z","1970-01-01T00:00:01Z",{"ext_type":7,"data":"YWJj"}]'
    case({"format": "msgpack"}, msgpack.packb(common + more, datetime=True), f"{start},{end}")
    more = [2**100, -(2**100), Decimal("-12345678901234567890.120"), ID, date(2026, 2, 3), {5}]
    end = f'{2**100},{-(2**100)},-12345678901234567890.120,"{ID}","2026-02-03",[5]]'
    case({"format": "cbor"}, cbor2.dumps(common + more), f"{start},{end}")
    case({"format": "cbor"}, cbor2.dumps(AT, datetime_as_timestamp=True), AT_JSON)


def avro():
    Path("order.avsc").write_text(json.dumps(AVRO))
    order = {
        "id": -(2**63),
        "ratio": 0.1,
        "data": b"\xff\0",
        "price": Decimal("12345678901234567890.1200"),
        "fee": Decimal("-0.05"),
        "second_fee": Decimal("7.00"),
        "at": AT,
        "local": 1500,
        "day": date(1969, 12, 31),
        "clock": time(4, 5, 6, 7000),
        "uuid": ID,
        "state": "PAID",
        "tags": {"a": None, "b": "é", "c": 2},
        "parts": [{"next": {"next": None}}],
    }
    expected = (
        '{"id":-9223372036854775808,"ratio":0.1,"data":"/wA=","price":12345678901234567890.1200,'
        f'"fee":-0.05,"second_fee":7.00,"at":{AT_JSON},"local":"1970-01-01T00:00:01.500",'
        f'"day":"1969-12-31","clock":"04:05:06.007","uuid":"{ID}","state":"PAID",'
        '"tags":{"a":null,"b":"é","c":2},"parts":[{"next":{"next":null}}]}'
    )
    datum = io.BytesIO()
    fastavro.schemaless_writer(datum, AVRO, order)
    rule = {"format": "avro", "schema": "order.avsc"}
    case(rule, datum.getvalue(), expected)
    canonical = fastavro.schema.to_parsing_canonical_form(AVRO)
    header = b"\xc3\x01" + bytes.fromhex(fastavro.schema.fingerprint(canonical, "CRC-64-AVRO"))
    case(rule | {"framing": "single_object"}, header + datum.getvalue(), expected)
    for codec in ["null", "deflate", "snappy", "zstandard"]:
        file = io.BytesIO()
        fastavro.writer(file, AVRO, [order, order], codec=codec, sync_interval=1)
        both = f"[{expected},{expected}]"
        case({"format": "avro", "framing": "container"}, file.getvalue(), both)


def protobuf():
    Path("protos/parts").mkdir(parents=True)
    Path("protos/parts/money.proto").write_text(MONEY_PROTO)
    Path("protos/order.proto").write_text(ORDER_PROTO)
    included = Path(grpc_tools.__file__).parent / "_proto"
    flags = [f"-I{included}", "-Iprotos", "--python_out=.", "--descriptor_set_out=order.binpb"]
    assert protoc.main(["protoc", *flags, "order.proto", "parts/money.proto"]) == 0
    sys.path.insert(0, "")
    order = importlib.import_module("order_pb2").Order(
        order_id=2**64 - 1,
        change=-1,
        note="é",
        data=b"\xff\0",
        ratio=0.1,
        limits=[math.inf, 1e-7],
        states=[1, 7],
        by_year={2026: {"cents": -(2**63)}},
        count=0,
        cash={},
        at={"seconds": 1770091506, "nanos": 123456789},
        took={"seconds": -1, "nanos": -500_000_000},
        wrapped={"value": 2**53 + 1},
    )
    order.more.update({"a": [None, True, 1.5, "x"]})
    order.any.add().Pack(order.cash)
    order.any.add().Pack(order.took)
    order.any.add(type_url="x/unknown.Type", value=b"abc")
    expected = (
        '{"order_id":18446744073709551615,"change":-1,"note":"é","data":"/wA=","ratio":0.1,'
        '"limits":["Infinity",1e-7],"states":["PAID",7],'
        '"by_year":{"2026":{"cents":-9223372036854775808}},"count":0,"cash":{"cents":0},'
        '"at":"2026-02-03T04:05:06.123456789Z","took":"-1.500s","more":{"a":[null,true,1.5,"x"]},'
        '"any":[{"@type":"type.googleapis.com/shop.Money","cents":0},'
        '{"@type":"type.googleapis.com/google.protobuf.Duration","value":"-1.500s"},'
        '{"@type":"x/unknown.Type","value":"YWJj"}],"wrapped":9007199254740993,"state":"NEW"}'
    )
    for schema in ["protos/order.proto", "order.binpb"]:
        rule = {"format": "protobuf", "schema": schema, "message": "shop.Order"}
        case(rule, order.SerializeToString(), expected)
    case(rule | {"message": "shop.Money"}, b"", '{"cents":0}')


compression()
schemaless()
avro()
protobuf()
