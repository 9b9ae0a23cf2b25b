"""The PostgreSQL store as a backend. Each of the harness's stores is a schema of its own."""

from pathlib import Path

from mailwright._common.errors import ConfigError
from mailwright._stores.interface.store import Store
from mailwright._stores.postgres.client.address import Address
from mailwright._stores.postgres.client.connection import Connection
from mailwright._stores.postgres.client.pool import Pool
from mailwright._stores.postgres.store import PostgresStore
from mailwright.backend._sql import SqlBackend

_IS_CROWDED = """
    SELECT count(*) * 3 > current_setting('max_connections')::int FROM pg_stat_get_backend_idset()
"""


class PostgresBackend(SqlBackend):
    """Keeps its connections from one store to the next, as connecting is slower than a race."""

    name = "mailwright (postgresql)"

    def __init__(self) -> None:
        super().__init__()
        self._pool = Pool()

    def open_store(self, folder: Path, namespace: str, options: dict[str, str]) -> Store:
        address = self._address = _address(namespace, options)
        # Connect now, so that a new process takes the same steps in a race as a reused one.
        for connection in [self._pool.borrow(address), self._pool.borrow(address)]:
            self._pool.give_back(connection)
        store = PostgresStore(address, self.random, self._pool)
        self.database = store.database
        return store

    def close(self) -> None:
        if self._is_open:
            super().close()
            self._leave_room(self._pool.borrow(self._address))

    def teardown(self, namespace: str, options: dict[str, str]) -> None:
        address = _address(namespace, options)
        connection, lock = self._pool.borrow(address), address.key(".schema")
        # The server may still be making the tables, for a process that has been killed.
        connection.script(f"SELECT pg_advisory_lock({lock})")
        connection.script(f"DROP SCHEMA IF EXISTS {namespace} CASCADE")
        connection.script(f"SELECT pg_advisory_unlock({lock})")
        self._leave_room(connection)

    def _leave_room(self, connection: Connection) -> None:
        """Give a connection back, and close the pool if the server is short of them."""
        [(is_crowded,)] = connection.exchange([(_IS_CROWDED, ())])
        self._pool.give_back(connection)
        if is_crowded:
            self._pool.close()


def _address(namespace: str, options: dict[str, str]) -> Address:
    if "url" not in options:
        raise ConfigError("name the server with --option url=postgresql://…")
    return Address(options["url"], namespace)
