"""ClickHouse's engine as a library, with what only its server has: query ids and async inserts."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

import chdb
from chdb.state.sqlitelike import Connection

from errors import Failure

# The engine takes a replica with its own `tcp_port` for itself, and opens no connection to it.
CONFIG = """<clickhouse>
    <tcp_port>{port}</tcp_port>
    <remote_servers><here><shard><replica>
        <host>127.0.0.1</host><port>{port}</port>
    </replica></shard></here></remote_servers>
</clickhouse>"""
# Where the library's defaults are not a server's.
SERVER_SETTINGS = {"implicit_select": "0", "storage_file_read_method": "pread"}
PROCESSES = re.compile(r"""[`"]?system[`"]?\.[`"]?processes[`"]?""")
INPUT = re.compile(r"(INSERT\s.*?)\s(SELECT\s.*?\sFROM\s+)input\((.*)", re.S)


def literal(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


@dataclass(frozen=True)
class Query:
    id: str
    user: str
    text: str
    database: str
    # The profile's, then the request's own.
    settings: list[tuple[str, str]]
    parameters: dict[str, str]


@dataclass(frozen=True)
class Insert:
    statement: str
    format: str
    data: Iterable[bytes]
    before_commit: Callable[[], None] | None


class Engine:
    def __init__(self, folder: Path, port: int) -> None:
        self.folder, config = folder, folder / "config.xml"
        config.write_text(CONFIG.format(port=port))
        self.address = f"{folder / 'data'}?config-file={config}"
        # The engine lives for as long as a connection to it does.
        self.keeper = chdb.connect(self.address)
        self.lock = threading.Lock()
        self.running: dict[str, Query] = {}

    @contextmanager
    def listed(self, query: Query) -> Iterator[None]:
        with self.lock:
            if query.id in self.running:
                text = f"Query with id = {query.id} is already running"
                raise Failure.of(216, text, "QUERY_WITH_SAME_ID_IS_ALREADY_RUNNING")
            self.running[query.id] = query
        try:
            yield
        finally:
            with self.lock:
                del self.running[query.id]

    @contextmanager
    def session(self, query: Query) -> Iterator[Connection]:
        try:
            with closing(chdb.connect(self.address)) as session:
                session.query(f"USE `{query.database}`")
                for name, value in [*SERVER_SETTINGS.items(), *query.settings]:
                    session.query(f"SET `{name}` = {literal(value)}")
                yield session
        except (RuntimeError, chdb.ChdbError) as error:
            raise Failure.of_engine(error) from None

    def answer(self, query: Query, output_format: str) -> bytes:
        with self.lock:
            rows = [(it.id, it.user, it.text) for it in self.running.values()]
        rows = ", ".join(f"({', '.join(map(literal, row))})" for row in rows)
        # The library chooses its own query ids, so its list would not show the client's.
        table = f"values('query_id String, user String, query String', {rows})"
        text = PROCESSES.sub(lambda _: table, query.text)
        with self.session(query) as session:
            return session.query(text, output_format, params=query.parameters).bytes()

    def insert(self, query: Query, insert: Insert) -> int:
        """Returns how many rows it wrote. The library has no queue for async inserts, so one that
        does not wait is confirmed and never written, as if the server had died then."""
        with self.session(query) as session:
            if parts := INPUT.search(insert.statement):
                return self.insert_select(session, insert, *parts.groups())
            is_queued = "SELECT getSetting('async_insert') > getSetting('wait_for_async_insert')"
            is_queued = session.query(is_queued).bytes() == b"1\n"
            with session.send_insert(insert.statement, insert.format) as stream:
                for piece in filter(None, insert.data):
                    stream.append(piece)
                if insert.before_commit:
                    insert.before_commit()
                return 0 if is_queued else stream.finish().rows_written

    def insert_select(
        self, session: Connection, insert: Insert, into: str, select: str, rest: str
    ) -> int:
        """The library feeds `input()` from the file that `INFILE` names, and not from a request."""
        with NamedTemporaryFile(dir=self.folder) as file:
            file.writelines(insert.data)
            file.flush()
            path = literal(file.name)
            if not insert.before_commit:
                statement = f"{into} FROM INFILE {path} {select}input({rest} FORMAT {insert.format}"
                return session.query(statement).rows_written()
            # As in a server, the rows are chosen some time before they are committed.
            chosen = f"{select}file({path}, {literal(insert.format)}, {rest}"
            session.query(f"CREATE TEMPORARY TABLE chosen ENGINE = Memory AS {chosen}")
            insert.before_commit()
            return session.query(f"{into} SELECT * FROM chosen").rows_written()
