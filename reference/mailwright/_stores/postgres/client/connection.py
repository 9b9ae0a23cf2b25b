"""One connection to the server. Any failure closes it, which rolls back and frees its locks."""

import os
import select
import threading
import weakref
from collections.abc import Sequence
from typing import NoReturn

import psycopg
from psycopg.adapt import AdaptersMap
from psycopg.types.string import TextLoader

from mailwright._common.errors import StoreError
from mailwright._stores.postgres.client.address import Address
from mailwright._stores.postgres.client.pipeline import Pipeline, Statement
from mailwright._stores.sql.database import NOTHING_CHANGED, OUTCOME_UNKNOWN, Row

OLDEST_SERVER = 14

# Whatever the server's defaults: a commit is on disk, an idle claimer keeps its claim, and the
# claims and locks of a machine that has vanished end after 35 s.
_SETTINGS = """
    SET TimeZone = UTC;
    SET DateStyle = ISO;
    SET default_transaction_isolation = 'read committed';
    SET idle_session_timeout = 0;
    SET tcp_keepalives_idle = 15;
    SET tcp_keepalives_interval = 5;
    SET tcp_keepalives_count = 4;
    SET tcp_user_timeout = 35000;
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'
"""

# Times come back as text, as from SQLite, and so 'infinity' spoils only the row that it is in.
_ADAPTERS = AdaptersMap(psycopg.adapters)
_ADAPTERS.register_loader("timestamptz", TextLoader)


class Connection:
    """A connection for one thread at a time. A fork closes it in the child only.

    `current_store` is the store whose schema is on its search path.
    """

    def __init__(self, address: Address) -> None:
        self.current_store: Address | None = None
        self._address = address
        with _fork_lock:
            try:
                self._psycopg = psycopg.connect(
                    address.conninfo, autocommit=True, prepare_threshold=None, context=_ADAPTERS
                )
            except psycopg.Error as error:
                raise self._failure("cannot connect to", error, NOTHING_CHANGED) from None
            self._socket = self._psycopg.fileno()
            _connections.add(self)
        self._pipeline = Pipeline(self._psycopg)
        self._arrivals = select.poll()
        self._arrivals.register(self._socket, select.POLLIN)
        self._check_server()
        self.script(_SETTINGS)

    @property
    def closed(self) -> bool:
        return self._psycopg.closed

    @property
    def is_idle(self) -> bool:
        """Open, and in no transaction."""
        return self._psycopg.pgconn.transaction_status == psycopg.pq.TransactionStatus.IDLE

    def fileno(self) -> int:
        return self._socket

    def is_alive(self) -> bool:
        """Whether it still works. That costs a round trip only if the server has sent something."""
        if not self.closed and self._arrivals.poll(0):
            try:
                self.script("SELECT")
            except StoreError:
                return False
        return not self.closed

    def script(self, statements: str) -> list[Row]:
        """Run SQL that is too rare to prepare. Returns the first statement's rows."""
        try:
            cursor = self._psycopg.execute(statements.encode())
            return cursor.fetchall() if cursor.description else []
        except BaseException as error:
            self._give_up(error, NOTHING_CHANGED)

    def exchange(self, statements: Sequence[Statement]) -> list[Row]:
        """Run prepared statements in one round trip. Returns the last one's rows."""
        try:
            return self._pipeline.exchange(statements)
        except BaseException as error:
            unknown = self._pipeline.may_have_committed
            self._give_up(error, OUTCOME_UNKNOWN if unknown else NOTHING_CHANGED)

    def discard_notifications(self) -> None:
        try:
            self._psycopg.pgconn.consume_input()
        except psycopg.Error as error:
            self._give_up(error, NOTHING_CHANGED)
        while self._psycopg.pgconn.notifies():
            pass

    def close(self) -> None:
        self._psycopg.close()

    def _check_server(self) -> None:
        info = self._psycopg.info
        encoding = info.parameter_status("server_encoding")
        if info.server_version < OLDEST_SERVER * 10_000:
            problem = f"the server must be version {OLDEST_SERVER} or later"
        elif encoding not in ("UTF8", "SQL_ASCII"):
            problem = f"the database's encoding is {encoding}, and mail needs UTF8"
        else:
            return
        self.close()
        raise StoreError(f"cannot use {self._address}: {problem}")

    def _give_up(self, error: BaseException, outcome: str) -> NoReturn:
        """Close the connection, and raise: a StoreError in place of any error of psycopg's."""
        was_closed = self.closed
        self.close()
        if not isinstance(error, psycopg.Error):
            raise error
        is_lost = was_closed or error.diag.severity_nonlocalized in ("FATAL", "PANIC")
        what = "lost the connection to" if is_lost else "cannot use"
        raise self._failure(what, error, outcome) from None

    def _failure(self, what: str, error: psycopg.Error, outcome: str) -> StoreError:
        """The error to raise. It omits the server's details, which can quote a message."""
        cause = error.diag.message_primary or str(error).partition("\n")[0]
        return StoreError(
            f"{what} {self.current_store or self._address}: {' '.join(cause.split())}; {outcome}"
        )

    def close_in_child(self) -> None:
        """Close a forked child's copy of the socket, without ending the parent's connection."""
        if not self.closed:
            nowhere = os.open(os.devnull, os.O_RDWR)
            os.dup2(nowhere, self._socket, inheritable=False)
            os.close(nowhere)
            self.close()


_connections: "weakref.WeakSet[Connection]" = weakref.WeakSet()
_fork_lock = threading.RLock()


def _in_child() -> None:
    global _fork_lock
    _fork_lock = threading.RLock()
    for connection in list(_connections):
        connection.close_in_child()


os.register_at_fork(
    before=lambda: _fork_lock.acquire(),
    after_in_parent=lambda: _fork_lock.release(),
    after_in_child=_in_child,
)
