"""Presence on PostgreSQL: an advisory lock, which the server drops when its connection ends."""

import contextlib
import os
import threading
from random import Random

from mailwright._common.errors import StoreError
from mailwright._common.system import fork
from mailwright._stores.interface.presence import Presence
from mailwright._stores.postgres.client.address import Address
from mailwright._stores.postgres.client.connection import Connection
from mailwright._stores.postgres.client.pool import Pool
from mailwright._stores.sql.database import Database


class Presences:
    """This process's presences. One connection holds all their locks, and does nothing else."""

    def __init__(
        self, address: Address, pool: Pool, database: Database, random: Random | None
    ) -> None:
        self._address = address
        self._pool = pool
        self._database = database
        self._random_bytes = random.randbytes if random else os.urandom
        self._connection: Connection | None = None
        self._held: set[Presence] = set()
        """Those whose locks are on the current connection."""
        self.after_fork()
        fork.reset_in_children(self)

    def after_fork(self) -> None:
        self._mutex = threading.RLock()

    def create(self) -> Presence:
        with self._mutex:
            if not (self._connection and self._connection.is_alive()):
                self._held.clear()
                self._connection = self._pool.borrow(self._address)
            token = self._random_bytes(8).hex()
            self._connection.script(f"SELECT pg_advisory_lock({self._key(token)})")
            presence = PostgresPresence(self, token)
            self._held.add(presence)
            return presence

    def holds(self, presence: Presence) -> bool:
        with self._mutex:
            return bool(presence in self._held and self._connection and self._connection.is_alive())

    def release(self, presence: Presence) -> None:
        with self._mutex:
            if presence in self._held and self._connection:
                self._held.remove(presence)
                # A failure closes the connection, which drops the lock too.
                with contextlib.suppress(StoreError):
                    self._connection.script(
                        f"SELECT pg_advisory_unlock({self._key(presence.token)})"
                    )

    def is_present(self, token: str) -> bool:
        probe = "SELECT NOT pg_try_advisory_xact_lock_shared(?1::bigint)"
        return bool(self._database.read(probe, self._key(token))[0][0])

    def _key(self, token: str) -> int:
        return self._address.key(f"presence {token}")

    def close(self) -> None:
        with self._mutex:
            self._held.clear()
            connection, self._connection = self._connection, None
            if connection and not connection.closed:
                with contextlib.suppress(StoreError):
                    connection.script("SELECT pg_advisory_unlock_all()")
                self._pool.give_back(connection)


class PostgresPresence:
    """One advisory lock, on the connection that `Presences` had when it was made."""

    def __init__(self, presences: Presences, token: str) -> None:
        self.token = token
        self._presences = presences

    @property
    def ended(self) -> bool:
        return not self._presences.holds(self)

    def close(self) -> None:
        self._presences.release(self)
