"""Statements and transactions. Each mailbox has an advisory lock, and the sessions share one."""

import contextlib
import threading
from collections.abc import Collection

from mailwright._common.errors import StoreError
from mailwright._stores.postgres.client.address import Address
from mailwright._stores.postgres.client.connection import Connection
from mailwright._stores.postgres.client.pipeline import COMMIT, Statement
from mailwright._stores.postgres.client.pool import Pool
from mailwright._stores.sql.database import NESTED, Row

_LOCK = "SELECT pg_advisory_xact_lock(?1::bigint)"
_NOTIFY = "SELECT pg_notify(?1, '')"


class _ThreadState(threading.local):
    connection: Connection | None = None
    unsent: list[Statement]


class PostgresDatabase:
    """The `Database` on PostgreSQL.

    To save round trips, BEGIN is sent with the first read, and the writes with COMMIT.
    """

    def __init__(self, address: Address, pool: Pool) -> None:
        self._address = address
        self._pool = pool
        self._thread = _ThreadState()

    def begin(self, lock: str, *, durable: bool) -> None:
        """Ignores `durable`: receivers outlive a server's crash, so no commit may be lost."""
        if self._thread.connection:
            raise StoreError(NESTED)
        self._thread.unsent = [("BEGIN", ()), (_LOCK, (self._address.key(lock),))]
        self._thread.connection = self._pool.borrow_for_tables(self._address)

    def read(self, statement: str, *parameters: object) -> list[Row]:
        if self._thread.connection:
            return self._send((statement, parameters))
        connection = self._pool.borrow_for_tables(self._address)
        try:
            return connection.exchange([(statement, parameters)])
        finally:
            self._pool.give_back(connection)

    def write(self, statement: str, *rows: Row) -> None:
        self._thread.unsent += [(statement, row) for row in rows]

    def commit(self, wakes: Collection[str] = ()) -> None:
        # Transactions that notify commit one at a time, across the whole server. So the notice
        # comes after the commit, in the same packet, where our death cannot come between them.
        self._send(COMMIT, *[(_NOTIFY, (self._address.channel(each),)) for each in wakes])

    def end(self) -> None:
        connection, self._thread.connection = self._thread.connection, None
        assert connection
        if not (connection.is_idle or connection.closed):
            with contextlib.suppress(StoreError):
                connection.exchange([("ROLLBACK", ())])
        self._pool.give_back(connection)

    def _send(self, *statements: Statement) -> list[Row]:
        assert self._thread.connection
        unsent, self._thread.unsent = self._thread.unsent, []
        return self._thread.connection.exchange([*unsent, *statements])
