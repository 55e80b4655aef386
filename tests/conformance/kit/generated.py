"""Extra messages for --seed. The same seed always gives the same messages.

They stay clear of input that nats-sinks mishandles (see README.md): numbers that
overflow, lone surrogates, repeated headers, ids that collide once sanitised.
"""

import json
import math
import string
import struct
from random import Random

from kit import messages
from kit.messages import Message

COUNT = 60
WORDS = string.ascii_letters + string.digits
LETTERS = WORDS + "éßñØЖλ東京한😀𝄞\uff5e"
TEXT = LETTERS + " \"\\/<&'\b\f\n\r\t\x00\x1f\x7f\x80\u00a0\u0301\u2028\ufeff\uffff"
SUBJECT = LETTERS + "-_/:=+@#%!~"
PRIORITIES = ["flash", "Immediate", "urgent", "high", "routine", "NORMAL", "low", "deferred", "odd"]


def word(rng: Random, alphabet: str, longest: int = 10, shortest: int = 1) -> str:
    return "".join(rng.choices(alphabet, k=rng.randint(shortest, longest)))


def finite_float(rng: Random) -> float:
    while not math.isfinite(value := struct.unpack("d", rng.randbytes(8))[0]):
        pass
    return value


def number(rng: Random) -> str:
    digits = rng.randrange(10 ** rng.randint(1, 30))
    spellings = [
        str(digits),
        str(2 ** rng.choice([31, 32, 53, 63, 64]) + rng.randint(-1, 1)),
        repr(abs(finite_float(rng))),
        f"{rng.random() * 10 ** rng.randint(-6, 18):.{rng.randint(1, 20)}f}",
        f"{rng.randint(0, 999)}{rng.choice(['e', 'E', 'e+', '.0e-'])}{rng.randint(0, 25)}",
    ]
    return rng.choice(["", "", "-"]) + rng.choice(spellings)


def json_text(rng: Random, depth: int) -> str:
    def quoted(text: str) -> str:
        return json.dumps(text, ensure_ascii=rng.random() < 0.4)

    gap = rng.choice(["", "", " ", "\n\t"])
    kind = rng.choice(["object", "array"] * depth + ["number", "number", "string", "constant"])
    if kind == "object":
        keys = dict.fromkeys(word(rng, TEXT, 5, 0) for _ in range(rng.randint(0, 5)))
        members = (f"{quoted(key)}:{gap}{json_text(rng, depth - 1)}" for key in keys)
        return "{" + f",{gap}".join(members) + "}"
    if kind == "array":
        items = (json_text(rng, depth - 1) for _ in range(rng.randint(0, 5)))
        return "[" + f"{gap},".join(items) + "]"
    if kind == "string":
        return quoted(word(rng, TEXT, 20, 0))
    return number(rng) if kind == "number" else rng.choice(["true", "false", "null"])


def payload(rng: Random) -> bytes:
    roll = rng.random()
    if roll < 0.75:
        return json_text(rng, 4).encode()
    if roll < 0.85:
        return f"[{json_text(rng, 2)},".encode()
    if roll < 0.93:
        return f"text {word(rng, TEXT, 60)}".encode()
    return b"\xff" + rng.randbytes(rng.randint(0, 200))


def headers(rng: Random, index: int) -> dict:
    clock = (
        f"{rng.randint(0, 23):02}:{rng.randint(0, 59):02}:07{rng.choice(['', '.25', '.000123'])}"
    )
    zone = rng.choice(["Z", "+00:00", "-08:00", "+05:45"])
    choices = {
        messages.MESSAGE_ID: f"g{index}x{word(rng, SUBJECT, 40)}",
        messages.PRIORITY: rng.choice(PRIORITIES),
        messages.CLASSIFICATION: rng.choice(["public", "internal", word(rng, LETTERS)]),
        messages.LABELS: ";".join(rng.choices(["audit", " eu", "billing", "", "東京"], k=3)),
        messages.CREATED: f"{rng.randint(1971, 2200)}-03-{rng.randint(1, 28):02}T{clock}{zone}",
        messages.MISSION: {"note": word(rng, LETTERS), "value": finite_float(rng)},
        messages.SECURITY: {"owner": word(rng, LETTERS), "releasability": [word(rng, WORDS)]},
        f"X-{word(rng, WORDS)}-{index}": word(rng, SUBJECT + " ;,", 40),
        "X-Region": rng.choice(["eu", "us", "EU"]),
    }
    return {name: value for name, value in choices.items() if rng.random() < 0.4}


def generated_messages(seed: int) -> list[Message]:
    rng = Random(seed)
    generated = []
    for index in range(COUNT):
        tokens = [word(rng, SUBJECT, rng.choice([4, 12, 30])) for _ in range(rng.randint(0, 2))]
        subject = ".".join([rng.choice(["json", "meta", "text", "other"]), f"g{index}", *tokens])
        generated.append(messages.message(subject, payload(rng), headers(rng, index)))
    return generated
