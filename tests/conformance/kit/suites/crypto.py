"""Encryption, custody and signatures, judged with nats-sinks' public API."""

import hashlib
from datetime import datetime

import nats_sinks

from kit import signing
from kit.checks import check_dead_letters, check_files
from kit.compare import assert_same_items, difference
from kit.keys import b64, encryption, key_bytes
from kit.lab import ONE_AT_A_TIME, Lab, Outcome, Trial, file_sink, open_lab
from kit.masks import CLOCKS, same_length
from kit.messages import ENRICHED, message
from kit.report import Mismatch, Report, require
from kit.stored import parse_all, render

SEALED = nats_sinks.ENCRYPTED_PAYLOAD_KEY
GCM = encryption("gcm")
GCM_SHORT_NONCE = encryption("gcm-8", nonce_size_bytes=8, tag_length=8)
CCM = encryption("ccm", algorithm="aes-256-ccm", nonce_size_bytes=11, tag_length=10)
# A 13-byte CCM nonce allows under 64 KiB, so only small payloads use this key.
CCM_LONG_NONCE = encryption("clé", algorithm="aes-256-ccm", nonce_size_bytes=13)
KEYS = [GCM, GCM_SHORT_NONCE, CCM, CCM_LONG_NONCE]
GCM_FROM_ENV = {"enabled": True, "key_id": "gcm", "key_b64_env": "PAYLOAD_KEY"}
ENCRYPTION = {
    "gcm": GCM_FROM_ENV,
    "ccm": CCM,
    "subject-rules": {
        **GCM,
        "rules": [
            {"subject": "ev.json.*", **GCM_SHORT_NONCE},
            {"subject": "ev.binary.*", **CCM_LONG_NONCE},
            {"subject": "ev.text.>", "enabled": False},
        ],
    },
}

PREVIOUS = "Nats-Sinks-Previous-Custody-Hash"
CHAIN = [
    message("chain", "1", {PREVIOUS: value})
    for value in ("AB" * 32, "cd" * 64, "", "abc", "z" * 64)
]
CUSTODY = {
    "sha256": {"enabled": True},
    "sha512-chained": {
        "enabled": True,
        "algorithm": "sha512",
        "key_id": "clé-1",
        "include_previous_hash": True,
    },
    "metadata-only": {"enabled": True, "hash_payload": False},
}
# These two cover the receive time, so they are recomputed instead of compared.
RUN_HASHES = {**CLOCKS, "metadata_hash": same_length, "record_hash": same_length}
NONCES = {**RUN_HASHES, "nonce": same_length, "ciphertext": same_length}


def is_sealed(record: dict) -> bool:
    return isinstance(record["payload"], dict) and SEALED in record["payload"]


def sink_bytes(record: dict, trial: Trial) -> bytes:
    """The payload as the sink received it, after any encryption."""
    if is_sealed(record):
        return render(record["payload"], escaped=True).encode()
    return trial.messages[record["stream_sequence"] - 1].data


def sealed_records(outcome: Outcome, trial: Trial) -> dict[str, dict]:
    """Records, less the digests of the ciphertext once those are verified."""
    records = parse_all(outcome.stored)
    for name, record in records.items():
        if is_sealed(record):
            data, info = sink_bytes(record, trial), record["payload_info"]
            stated = info.pop("sha256"), info.pop("size_bytes")
            actual = hashlib.sha256(data).hexdigest(), len(data)
            require(stated == actual, f"{name}: payload_info {stated}, envelope has {actual}")
            delivered = record["metadata"]["payload"].pop("delivered_size_bytes")
            require(delivered == len(data), f"{name}: delivered_size_bytes is {delivered}")
            # Only nats-sinks states it, for a short payload can be guessed from it.
            record["payload"][SEALED].pop("plaintext_sha256", None)
    return records


def assert_decrypts(trial: Trial) -> None:
    registry = nats_sinks.PayloadKeyRegistry([nats_sinks.EncryptionConfig(**key) for key in KEYS])
    records = {n: r for n, r in parse_all(trial.candidate.stored).items() if is_sealed(r)}
    require(records, "no record is encrypted")
    for name, record in records.items():
        try:
            plaintext = registry.decrypt_payload(record["payload"])
        except nats_sinks.NatsSinksError as error:
            raise Mismatch(f"{name}: {error}") from error
        require("plaintext_sha256" not in record["payload"][SEALED], f"{name}: states a digest")
        published = trial.messages[record["stream_sequence"] - 1].data
        require(plaintext == published, f"{name}: decrypts to other bytes than were published")
    nonces = {record["payload"][SEALED]["nonce"] for record in records.values()}
    require(len(nonces) == len(records), "a nonce was used twice")


def rebuild_envelope(record: dict, data: bytes) -> nats_sinks.NatsEnvelope:
    metadata = record["metadata"]
    jetstream = metadata["jetstream"]
    delivery = "stream consumer domain stream_sequence consumer_sequence redelivered pending"
    content = "subject message_id priority classification mission_metadata security_labels"
    return nats_sinks.NatsEnvelope(
        **{name: jetstream[name] for name in delivery.split()},
        **{name: record[name] for name in content.split()},
        data=data,
        labels=tuple(record["labels_list"]),
        headers=metadata["headers"],
        reply=metadata["reply"],
        original_payload_size_bytes=metadata["payload"]["original_size_bytes"],
        timestamp=datetime.fromisoformat(jetstream["timestamp"]),
        received_at=datetime.fromisoformat(metadata["timestamps"]["received_at"]),
    )


def assert_custody_recomputes(trial: Trial, custody: dict) -> None:
    records = parse_all(trial.candidate.stored)
    require(records, "nothing was stored")
    for name, record in records.items():
        envelope = rebuild_envelope(record, sink_bytes(record, trial))
        want = nats_sinks.compute_custody_metadata(
            envelope, config=nats_sinks.CustodyConfig(**custody)
        )
        found = difference(want, record["custody"], {}, "custody")
        require(not found, f"{name}: {found}")


def check_encryption(lab: Lab, report: Report) -> None:
    for name, settings in ENCRYPTION.items():
        sections = {"sink": file_sink(), "encryption": settings, "custody": CUSTODY["sha256"]}
        trial = lab.trial(sections, env={"PAYLOAD_KEY": b64(key_bytes("gcm"))})
        with report.check(f"encrypt-{name}/records"):
            want, got = (sealed_records(side, trial) for side in (trial.reference, trial.candidate))
            assert_same_items(want, got, {**NONCES, "payload_hash": same_length})
        with report.check(f"encrypt-{name}/reference-decrypts"):
            assert_decrypts(trial)
        with report.check(f"encrypt-{name}/custody-covers-ciphertext"):
            assert_custody_recomputes(trial, CUSTODY["sha256"])
        check_dead_letters(report, f"encrypt-{name}", trial, expected=False)


def check_custody(lab: Lab, report: Report) -> None:
    for name, custody in CUSTODY.items():
        sections = {"sink": file_sink(), **ENRICHED, "custody": custody, **ONE_AT_A_TIME}
        trial = lab.trial(sections, lab.messages + CHAIN)
        rejects = "include_previous_hash" in custody
        check_files(report, f"custody-{name}", trial, rejects, RUN_HASHES)
        with report.check(f"custody-{name}/reference-recomputes"):
            assert_custody_recomputes(trial, custody)


def check_signatures(lab: Lab, report: Report) -> None:
    for algorithm in ("hmac-sha256", "ed25519"):
        accepted, refused = signing.signed_messages(algorithm, lab.messages)
        sections = {
            "sink": file_sink(),
            **ENRICHED,
            "message_authenticity": signing.rules(algorithm),
        }
        trial = lab.trial(sections, accepted + refused)
        check_files(report, f"signed-{algorithm}", trial, rejects=True)
        with report.check(f"signed-{algorithm}/verdicts"):
            counts = len(trial.candidate.stored), len(trial.candidate.dead_letters)
            expected = len(accepted), len(refused)
            require(counts == expected, f"stored and refused {counts}, expected {expected}")


def run(options, scratch, report: Report) -> None:
    with open_lab(options, scratch) as lab:
        check_encryption(lab, report)
        check_custody(lab, report)
        check_signatures(lab, report)
