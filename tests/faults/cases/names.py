"""Subjects and message ids that make awkward file names."""

from harness.messages import Message, amid_healthy, healthy, with_id
from harness.registry import case
from harness.rig import BY_MESSAGE_ID, Rig

AWKWARD_NAMES = [
    *(b"a/b", b"a_b", b"a\\b", b"a:b", b"a%2Fb", b"A_B", b"/a", b"-", b"_", b"CON"),
    *(name.encode() for name in ("東京", "大阪", "caf\u00e9", "cafe\u0301")),
    *(b"x" * 1000 + b"1", b"x" * 1000 + b"2"),
]


@case
async def names_subjects(rig: Rig) -> None:
    """Subjects with slashes, long tokens or look-alike spellings each get a record."""
    await rig.deliver([healthy(subject=b"orders." + name) for name in AWKWARD_NAMES])


@case
async def names_message_ids(rig: Rig) -> None:
    """Such message ids, and dotted ones, each get a record inside the output directory."""
    rig.configure(sink=BY_MESSAGE_ID)
    await rig.deliver([with_id(name) for name in [*AWKWARD_NAMES, b".", b"..", b"../../up"]])


@case
async def names_same_payload(rig: Rig) -> None:
    """Under payload_sha256, one payload on different subjects is different messages."""
    rig.configure(sink={"filename_strategy": "payload_sha256"})
    await rig.deliver([Message(b'{"open":true}', b"orders." + name) for name in AWKWARD_NAMES])


@case
async def subject_not_utf8(rig: Rig) -> None:
    """A Latin-1 subject, which the server accepts, is stored or dead-lettered alone."""
    await rig.deliver(amid_healthy(healthy(subject=b"orders.z\xfcrich", poison=True)))
