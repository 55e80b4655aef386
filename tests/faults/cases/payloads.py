"""Odd payloads. The default payload_mode promises to store any of them."""

import os

from harness.messages import Message, amid_healthy
from harness.records import NESTING
from harness.registry import case
from harness.rig import Rig

MAX_PAYLOAD = 1024 * 1024  # the server's default


async def store_bodies(rig: Rig, *bodies: bytes) -> None:
    await rig.deliver(amid_healthy(*(Message(body) for body in bodies)))


@case
async def payload_not_json(rig: Rig) -> None:
    """Empty, binary, Latin-1, NUL, BOM and cut-off payloads are stored byte for byte."""
    binary = bytes(range(256))
    await store_bodies(rig, b"", b" ", binary, b"caf\xe9", b"a\0b", b"\xef\xbb\xbf{}", b'{"a":')


@case
async def payload_almost_json(rig: Rig) -> None:
    """NaN, Infinity, repeated keys and trailing text are stored byte for byte."""
    await store_bodies(rig, b'{"a":NaN}', b"[-Infinity]", b'{"a":1,"a":2}', b"{} {}")


@case
async def payload_odd_json(rig: Rig) -> None:
    """Bare scalars, escaped NULs, emoji and big integers keep their value."""
    strings = b'["\\u0000","\\ud83d\\ude00","\xf0\x9f\x98\x80"]'
    await store_bodies(rig, b"null", b"7", b'""', strings, b"[%d]" % (2**100 + 1), b"9" * 5000)


@case
async def payload_1mib(rig: Rig) -> None:
    """JSON and binary payloads of exactly max_payload are stored."""
    await store_bodies(rig, b'"' + b"x" * (MAX_PAYLOAD - 2) + b'"', os.urandom(MAX_PAYLOAD))


@case
async def payload_deep(rig: Rig) -> None:
    """Deeply nested JSON is stored, and holds nothing up."""
    await store_bodies(rig, b"[" * NESTING + b"]" * NESTING)


@case
async def payload_huge_exponent(rig: Rig) -> None:
    """1e400 is valid JSON: it is stored, and holds nothing up."""
    await store_bodies(rig, b'{"a":1e400}')


@case
async def payload_lone_surrogate(rig: Rig) -> None:
    """A string cut in the middle of an emoji is stored, and holds nothing up."""
    await store_bodies(rig, b'{"a":"\\ud83d"}')


@case
async def payload_decimals(rig: Rig) -> None:
    """Decimals that do not fit a 64-bit float keep their exact value."""
    numbers = b"1234567890123456.78", b"0.123456789012345678", b"1735119199.123456789", b"1e-400"
    await store_bodies(rig, *(b'{"amount":%b}' % number for number in numbers))


@case
async def payload_verbatim(rig: Rig) -> None:
    """JSON is stored unchanged: keys keep their order and numbers their spelling."""
    message = Message(b'{"z":0.10,"m":1E2,"a":-0}')
    await rig.deliver([message])
    payload = rig.output.record_of(message)["payload"]
    stored = ",".join(f"{k}:{getattr(v, 'spelling', v)}" for k, v in payload.items())
    rig.figures["payload"] = stored
    rig.require(stored == "z:0.10,m:1E2,a:-0", "re-ordered or re-spelt")
