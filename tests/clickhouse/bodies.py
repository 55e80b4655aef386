"""A request's body: HTTP's framing, and ClickHouse's compressed blocks inside it."""

import struct
from collections.abc import Iterator
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler

import lz4.block
import zstandard
from clickhouse_cityhash.cityhash import CityHash128

from errors import Failure

CHECKSUM_BYTES = 16
HEADER = struct.Struct("<BII")
NONE, LZ4, ZSTD = 0x02, 0x82, 0x90


def pieces(request: BaseHTTPRequestHandler) -> Iterator[bytes]:
    """Raises `ConnectionError` if the body breaks off."""

    def exactly(size: int) -> bytes:
        if len(piece := request.rfile.read(size)) < size:
            raise ConnectionError("the body broke off")
        return piece

    if request.headers.get("Transfer-Encoding", "").lower() != "chunked":
        yield exactly(int(request.headers.get("Content-Length", 0)))
        return
    while (line := request.rfile.readline()).endswith(b"\n"):
        size = int(line.split(b";")[0], 16)
        piece = exactly(size + 2)[:-2]
        if size == 0:
            return
        yield piece
    raise ConnectionError("the body broke off")


def form_fields(content_type: str, body: Iterator[bytes]) -> dict[str, str]:
    form = message_from_bytes(f"Content-Type: {content_type}\r\n\r\n".encode() + b"".join(body))
    return {
        part.get_param("name", header="Content-Disposition"): part.get_payload(decode=True).decode()
        for part in form.get_payload()
    }


def decompressed(body: Iterator[bytes], methods: set[int]) -> Iterator[bytes]:
    """Reads a body that was sent with `decompress=1`, and notes each method that it meets."""
    held = bytearray()
    for piece in body:
        held += piece
        while len(held) >= CHECKSUM_BYTES + HEADER.size:
            method, size, raw_size = HEADER.unpack_from(held, CHECKSUM_BYTES)
            if method not in (NONE, LZ4, ZSTD):
                raise Failure.of(432, f"Unknown codec family code: {method}", "UNKNOWN_CODEC")
            if len(held) < (end := CHECKSUM_BYTES + size):
                break
            block, (high, low) = bytes(held[CHECKSUM_BYTES:end]), struct.unpack_from("<QQ", held)
            if CityHash128(block) != high << 64 | low:
                raise Failure.of(40, "Checksum doesn't match", "CHECKSUM_DOESNT_MATCH")
            del held[:end]
            methods.add(method)
            yield unpack(method, block[HEADER.size :], raw_size)
    if held:
        raise Failure.of(33, "Cannot read all data", "CANNOT_READ_ALL_DATA")


def unpack(method: int, data: bytes, raw_size: int) -> bytes:
    if method == LZ4:
        return lz4.block.decompress(data, uncompressed_size=raw_size)
    return zstandard.decompress(data, max_output_size=raw_size) if method == ZSTD else data
