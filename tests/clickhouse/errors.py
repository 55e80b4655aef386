"""ClickHouse's errors, as its HTTP interface gives them."""

import re
from typing import Self

import chdb

# Any other code is a 500.
STATUS_OF_CODES = {
    400: (6, 15, 25, 26, 27, 36, 38, 41, 44, 53, 62, 72, 117, 167, 168, 321, 376),
    403: (192, 193, 497, 516),
    404: (46, 47, 50, 56, 60, 63, 73, 81, 115),
    408: (159,),
    501: (48,),
    503: (76, 209),
}


class Failure(Exception):
    """Its text is the engine's: `Code: 60. DB::Exception: Table ... (UNKNOWN_TABLE)`."""

    @classmethod
    def of(cls, code: int, text: str, name: str) -> Self:
        return cls(f"Code: {code}. DB::Exception: {text}. ({name})")

    @classmethod
    def of_engine(cls, error: Exception) -> Self:
        text = str(error)
        start = text.find("Code: ")
        return cls(text[start:].strip()) if start >= 0 else cls.of(1001, text, "STD_EXCEPTION")

    @property
    def code(self) -> int:
        return int(re.match(r"Code: (\d+)", str(self))[1])

    @property
    def status(self) -> int:
        return next((it for it, codes in STATUS_OF_CODES.items() if self.code in codes), 500)

    def body(self) -> bytes:
        return f"{self} (version {chdb.engine_version} (official build))\n".encode()

    def after_a_200(self, tag: str) -> bytes:
        """What ends a body whose status has been sent. The tag is in a header."""
        mark, text = b"\r\n__exception__\r\n", self.body()
        return mark + f"{tag}\r\n".encode() + text + f"{len(text)} {tag}".encode() + mark
