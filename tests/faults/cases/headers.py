"""Odd headers."""

from typing import Any

from harness.messages import amid_healthy, healthy
from harness.registry import case
from harness.rig import Rig


async def stored_headers(rig: Rig, *headers: tuple[bytes, bytes]) -> dict[str, Any]:
    message = healthy(headers=list(headers))
    await rig.deliver(amid_healthy(message))
    return rig.output.record_of(message)["metadata"]["headers"]


@case
async def header_repeated(rig: Rig) -> None:
    """Every value of a repeated header is kept, in whatever form."""
    values = b"tag-one", b"tag-two", b"tag-three"
    message = healthy(headers=[(b"X-Tag", value) for value in values])
    await rig.deliver(amid_healthy(message))
    kept = sum(value.decode() in str(rig.output.record_of(message)) for value in values)
    rig.figures["values_kept"] = f"{kept}/3"
    rig.require(kept == 3, "header values dropped")


@case
async def header_case_and_utf8(rig: Rig) -> None:
    """Names that differ only in case, and UTF-8, long and empty values, are all kept."""
    sent = {"x-id": "a", "X-ID": "b", "X-City": "Zürich 東京", "X-Long": "v" * 9000, "X-Nil": ""}
    headers = await stored_headers(rig, *((k.encode(), v.encode()) for k, v in sent.items()))
    kept = sum(headers.get(name) == value for name, value in sent.items())
    rig.figures["headers_kept"] = f"{kept}/{len(sent)}"
    rig.require(kept == len(sent), "headers dropped or changed")


@case
async def header_not_utf8(rig: Rig) -> None:
    """A Latin-1 value and a non-ASCII name cost neither the message nor its other headers."""
    odd = (b"X-City", b"Z\xfcrich"), ("X-Größe".encode(), b"9")
    headers = await stored_headers(rig, *odd, (b"X-Other", b"kept"))
    rig.figures["headers_kept"] = f"{len(headers)}/3"
    rig.require(headers.get("X-Other") == "kept", "unrelated headers dropped")


@case
async def header_named_status(rig: Rig) -> None:
    """An application header called Status is not mistaken for a server status line."""
    await rig.deliver(amid_healthy(healthy(headers=[(b"Status", b"shipped")])))


@case
async def header_status_404(rig: Rig) -> None:
    """Nor is `Status: 404`, as a shipper of HTTP logs would send it."""
    await rig.deliver(amid_healthy(healthy(headers=[(b"Status", b"404")])))


@case
async def header_bad_timestamp(rig: Rig) -> None:
    """Nonsense and far-off Nats-Time-Stamp values do not stop a message being stored."""
    stamps = b"yesterday", b"9999-12-31T23:59:59Z", b"0001-01-01T00:00:00+01:00"
    await rig.deliver(amid_healthy(*(healthy(headers=[(b"Nats-Time-Stamp", s)]) for s in stamps)))
