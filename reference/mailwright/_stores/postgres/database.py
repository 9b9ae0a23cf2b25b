"""Statements and transactions. Each mailbox has an advisory lock, and the sessions share one."""

import contextlib
import threading
from collections.abc import Collection, Sequence

from mailwright._errors import StoreError
from mailwright._stores.postgres.address import Address
from mailwright._stores.postgres.connection import Connection
from mailwright._stores.postgres.pool import Pool
from mailwright._stores.sql.database import NESTED, OUTCOME_UNKNOWN, Row


class _ThreadState(threading.local):
    in_transaction: Connection | None = None


class PostgresDatabase:
    def __init__(self, address: Address, pool: Pool) -> None:
        self._address = address
        self._pool = pool
        self._thread = _ThreadState()

    def begin(self, lock: str, *, durable: bool) -> None:
        """Always durable: a server can crash under receivers that live on and remember."""
        if self._thread.in_transaction:
            raise StoreError(NESTED)
        connection = self._pool.borrow_for_tables(self._address)
        connection.script(f"BEGIN; SELECT pg_advisory_xact_lock({self._address.key(lock)})")
        self._thread.in_transaction = connection

    def run(self, statement: str, *parameters: object) -> list[Row]:
        if connection := self._thread.in_transaction:
            return connection.run(statement, *parameters)
        connection = self._pool.borrow_for_tables(self._address)
        try:
            return connection.run(statement, *parameters)
        finally:
            self._pool.give_back(connection)

    def run_each(self, statement: str, rows: Sequence[Row]) -> None:
        assert self._thread.in_transaction
        self._thread.in_transaction.run_each(statement, rows)

    def commit(self, wakes: Collection[str] = ()) -> None:
        # Transactions that notify commit one at a time, across the whole server. So the notice
        # comes after the commit, in the same packet, where our death cannot come between them.
        notices = "".join(f"; NOTIFY {self._address.channel(channel)}" for channel in wakes)
        assert self._thread.in_transaction
        self._thread.in_transaction.script(f"COMMIT{notices}", OUTCOME_UNKNOWN)

    def end(self) -> None:
        connection, self._thread.in_transaction = self._thread.in_transaction, None
        assert connection
        if not (connection.is_idle or connection.closed):
            with contextlib.suppress(StoreError):
                connection.script("ROLLBACK")
        self._pool.give_back(connection)
