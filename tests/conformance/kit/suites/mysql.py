"""MySQL sink against MariaDB: the tables that it creates and the rows that it writes."""

from contextlib import closing

import pymysql

from kit.checks import check_dead_letters
from kit.compare import assert_same_items
from kit.lab import ONE_AT_A_TIME, Lab, open_lab
from kit.masks import CLOCKS
from kit.messages import ENRICHED, message
from kit.report import Report, require
from kit.servers import DATABASE_PASSWORD, DATABASE_USER, HOST, mariadb
from kit.stored import parse

DATABASE = "events"
ENV = {"DATABASE_PASSWORD": DATABASE_PASSWORD}
# A table that an operator made, keyed by message id and with its own column names.
KEYED_TABLE = """
CREATE TABLE keyed (
    MESSAGE_ID VARCHAR(200) COLLATE utf8mb4_bin PRIMARY KEY, STREAM_NAME TEXT,
    STREAM_SEQUENCE BIGINT, TOPIC TEXT, PRIORITY TEXT, CLASSIFICATION TEXT, LABELS TEXT,
    MESSAGE_CREATED_AT_EPOCH_NS BIGINT, JETSTREAM_TIMESTAMP_EPOCH_NS BIGINT,
    RECEIVED_AT_EPOCH_NS BIGINT, STORED_AT_EPOCH_NS BIGINT, BODY_JSON JSON, HEADERS_JSON JSON,
    METADATA_JSON JSON, MISSION_METADATA_JSON JSON, SECURITY_LABELS_JSON JSON)
"""
KEYED = {"table": "keyed", "payload_column": "BODY_JSON", "columns": {"subject": "TOPIC"}}
BY_ID = {**KEYED, "idempotency": {"strategy": "message_id"}}
BY_FIELD = {**KEYED, "idempotency": {"strategy": "payload_field", "payload_field": "order.id"}}
KEYED_MESSAGES = [
    message("first", '{"order": {"id": "A"}, "v": 1}', {"message-id": "same"}),
    message("second", '{"order": {"id": " A "}, "v": 2}', {"message-id": "same"}),
    message("number", '{"order": {"id": 7}}', {"message-id": "é-7"}),
    message("float", '{"order": {"id": 1e16}}', {"message-id": "float"}),
    message("boolean", '{"order": {"id": true}}', {"message-id": "boolean"}),
    message("null", '{"order": {"id": null}}', {"message-id": "null"}),
    message("list", '{"order": {"id": [1]}}'),
    message("text", "no fields"),
]
ROUTES = [{"subject": "ev.json.*", "table": "typed"}, {"subject": "ev.*.plain", "table": "plain"}]
CREATED = {
    "defaults": ({}, {}),
    "enriched-routes": (
        {"table": "rest", "table_routes": ROUTES, "mode": "insert_ignore"},
        ENRICHED,
    ),
    "bytes-insert": ({"mode": "insert", "payload_mode": "bytes_envelope"}, {}),
}
EXISTING = {
    "id-upsert": BY_ID,
    "id-upsert-one-column": {**BY_ID, "upsert_update_columns": ["BODY_JSON"]},
    "id-insert-ignore": {**BY_ID, "mode": "insert_ignore"},
    "id-insert": {**BY_ID, "mode": "insert"},
    "payload-field": BY_FIELD,
}


class Database:
    def __init__(self, port: int) -> None:
        self.port = port
        self.connection = pymysql.connect(
            host=HOST,
            port=port,
            user=DATABASE_USER,
            password=DATABASE_PASSWORD,
            autocommit=True,
            cursorclass=pymysql.cursors.DictCursor,
        )

    def close(self) -> None:
        self.connection.close()

    def query(self, statement: str) -> list[dict]:
        with self.connection.cursor() as cursor:
            cursor.execute(statement)
            return list(cursor.fetchall())

    def reset(self, *statements: str) -> None:
        self.query(f"DROP DATABASE IF EXISTS {DATABASE}")
        self.query(f"CREATE DATABASE {DATABASE}")
        self.query(f"USE {DATABASE}")
        for statement in statements:
            self.query(statement)

    def dump(self, _directory: object) -> dict[str, dict]:
        columns, rows = {}, {}
        for table in (name for row in self.query("SHOW TABLES") for name in row.values()):
            columns[table] = {c["Field"]: c for c in self.query(f"SHOW COLUMNS FROM `{table}`")}
            for row in self.query(f"SELECT * FROM `{table}`"):
                rows[f"{table} sequence {row['STREAM_SEQUENCE']:03}"] = row
        return {"columns": columns, "rows": rows}

    def sink(self, settings: dict) -> dict:
        account = {"user": DATABASE_USER, "password_env": "DATABASE_PASSWORD"}
        server = {"host": HOST, "port": self.port, "database": DATABASE, "ssl_disabled": True}
        return {"type": "mysql", **server, **account, **settings}


def comparable_rows(dump: dict) -> dict[str, dict]:
    """Rows with JSON columns parsed; SQL NULL stays distinct from JSON null."""

    def cell(name: str, value: object) -> object:
        if name.endswith("_JSON"):
            return "SQL NULL" if value is None else parse(name, value.encode())
        return value is not None if name == "RECEIVED_AT" else value

    return {
        key: {name: cell(name, value) for name, value in row.items()}
        for key, row in dump["rows"].items()
    }


def assert_same_rows(want: dict, got: dict) -> None:
    require(want["rows"], "faulty scenario: nats-sinks wrote no rows")
    masks = {**CLOCKS, **{k.upper(): v for k, v in CLOCKS.items() if k.endswith("_epoch_ns")}}
    assert_same_items(comparable_rows(want), comparable_rows(got), masks)


def check_created_tables(lab: Lab, database: Database, report: Report) -> None:
    # MariaDB refuses JSON nested deeper than 32 levels.
    messages = [item for item in lab.messages if item.subject != "ev.json.deep"]
    how = {"env": ENV, "collect": database.dump}
    for name, (settings, extra) in CREATED.items():
        sections = {"sink": database.sink({"auto_create": True, **settings}), **extra}
        trial = lab.trial(sections, messages, prepare=lambda _: database.reset(), **how)
        with report.check(f"{name}/columns"):
            assert_same_items(
                trial.reference.stored["columns"], trial.candidate.stored["columns"], {}
            )
        with report.check(f"{name}/rows"):
            assert_same_rows(trial.reference.stored, trial.candidate.stored)
        check_dead_letters(report, name, trial, expected=False)
        if name == "defaults":
            with report.check("defaults/takes-over-a-table-filled-by-nats-sinks"):
                lab.consume(lab.reference, sections, prepare=lambda _: database.reset(), **how)
                again = lab.consume(lab.candidate, sections, **how)
                assert_same_rows(trial.reference.stored, again.stored)
                require(not again.dead_letters, "existing rows were treated as failures")


def expect_stamp_of_winner(want: dict, got: dict) -> None:
    """nats-sink also notes which message won, so that an older one cannot follow it."""
    time, second = "JETSTREAM_TIMESTAMP_EPOCH_NS", "keyed sequence 002"
    first = want["rows"].pop("keyed sequence 001")
    later = got["rows"].get(second, first)[time]
    require(later > first[time], "the row kept the time of the message that lost")
    want["rows"][second] = {**first, "STREAM_SEQUENCE": 2, time: later}


def check_existing_table(lab: Lab, database: Database, report: Report) -> None:
    how = {"env": ENV, "collect": database.dump, "prepare": lambda _: database.reset(KEYED_TABLE)}
    for name, settings in EXISTING.items():
        trial = lab.trial({"sink": database.sink(settings), **ONE_AT_A_TIME}, KEYED_MESSAGES, **how)
        with report.check(f"{name}/rows"):
            if "upsert_update_columns" in settings:
                expect_stamp_of_winner(trial.reference.stored, trial.candidate.stored)
            assert_same_rows(trial.reference.stored, trial.candidate.stored)
        check_dead_letters(report, name, trial)


def run(options, scratch, report: Report) -> None:
    with (
        mariadb(options.mariadbd, scratch) as port,
        closing(Database(port)) as database,
        open_lab(options, scratch) as lab,
    ):
        check_created_tables(lab, database, report)
        check_existing_table(lab, database, report)
