"""A sign of life is an advisory lock. The server lets go of it when its connection ends."""

import contextlib
import os
import threading
from random import Random

from mailwright import _fork
from mailwright._errors import StoreError
from mailwright._stores.postgres.address import Address
from mailwright._stores.postgres.connection import Connection
from mailwright._stores.postgres.pool import Pool
from mailwright._stores.sql.database import Database


class Presences:
    """All of a process's are held by one connection, which never waits for a lock."""

    def __init__(
        self, address: Address, pool: Pool, database: Database, random: Random | None
    ) -> None:
        self._address = address
        self._pool = pool
        self._database = database
        self._random_bytes = random.randbytes if random else os.urandom
        self._connection: Connection | None = None
        self.after_fork()
        _fork.reset_in_children(self)

    def after_fork(self) -> None:
        self._turn = threading.RLock()

    def create(self) -> "PostgresPresence":
        with self._turn:
            if not (self._connection and self._connection.is_alive()):
                self._connection = self._pool.borrow(self._address)
            token = self._random_bytes(8).hex()
            self._connection.script(f"SELECT pg_advisory_lock({self.key(token)})")
            return PostgresPresence(self, self._connection, token)

    def is_present(self, token: str) -> bool:
        probe = "SELECT NOT pg_try_advisory_xact_lock_shared(?1::bigint)"
        return bool(self._database.read(probe, self.key(token))[0][0])

    def key(self, token: str) -> int:
        return self._address.key(f"presence {token}")

    def close(self) -> None:
        with self._turn:
            connection, self._connection = self._connection, None
            if connection and not connection.closed:
                with contextlib.suppress(StoreError):
                    connection.script("SELECT pg_advisory_unlock_all()")
                self._pool.give_back(connection)


class PostgresPresence:
    def __init__(self, presences: Presences, connection: Connection, token: str) -> None:
        self.token = token
        self._presences = presences
        self._connection = connection
        self._closed = False

    @property
    def ended(self) -> bool:
        with self._presences._turn:
            return not (self._is_held() and self._connection.is_alive())

    def close(self) -> None:
        with self._presences._turn:
            was_held, self._closed = self._is_held(), True
            if was_held:
                with contextlib.suppress(StoreError):  # A failure ends the connection, and so this.
                    self._connection.script(
                        f"SELECT pg_advisory_unlock({self._presences.key(self.token)})"
                    )

    def _is_held(self) -> bool:
        return not self._closed and self._connection is self._presences._connection
