"""Account for every message from the output files, the DLQ and the consumer's state alone."""

import base64
import json
from collections import Counter
from dataclasses import dataclass

from harness.broker import DLQ_STREAM, Broker
from harness.messages import Message
from harness.records import Output, is_faithful


@dataclass
class Tally:
    sent: int
    stored: int
    dlq: int
    lost: int
    stuck: int
    duplicated: int
    wrong_dlq: int
    altered: int
    torn: int
    owed: int  # messages the server still wants an ACK for, stored or not


async def dead_letters(broker: Broker, messages: list[Message]) -> Counter[tuple[int, str]]:
    """DLQ records by message key. One that has no payload is matched by sequence alone."""
    latest = {message.sequence: message.key for message in messages}
    keys: Counter[tuple[int, str]] = Counter()
    for position in range(1, await broker.last_sequence(DLQ_STREAM) + 1):
        letter = json.loads((await broker.js.get_msg(DLQ_STREAM, position)).data)
        sequence = letter["stream_sequence"]
        if "payload_base64" in letter:
            original = Message(base64.b64decode(letter["payload_base64"]), sequence=sequence)
            keys[original.key] += 1
        elif sequence in latest:
            keys[latest[sequence]] += 1
    return keys


async def take_stock(broker: Broker, output: Output, messages: list[Message]) -> Tally:
    # The consumer is read first, so that whatever was ACKed must be visible below.
    last, info = await broker.last_sequence(), await broker.consumer()
    owed = info.num_ack_pending + max(last - info.delivered.stream_seq, 0) if info else last
    records = output.records()
    by_key = {record["key"]: record for record in records if record}
    stored = Counter(record["key"] for record in records if record)
    dead = await dead_letters(broker, messages)
    sent = {message.key: message for message in messages}
    missing = sum(not stored[key] and not dead[key] for key in sent)
    return Tally(
        sent=len(sent),
        stored=sum(stored[key] > 0 for key in sent),
        dlq=sum(dead[key] > 0 for key in sent),
        lost=max(missing - owed, 0),
        stuck=min(missing, owed),
        duplicated=sum(stored[key] + dead[key] > 1 for key in sent),
        wrong_dlq=sum(dead[key] > 0 and not m.poison for key, m in sent.items()),
        altered=sum(not is_faithful(by_key[k], m.body) for k, m in sent.items() if k in by_key),
        torn=records.count(None),
        owed=owed,
    )
