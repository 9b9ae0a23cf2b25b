"""The PostgreSQL store as a backend. Each of the harness's stores is a schema of its own."""

from pathlib import Path

from mailwright._common.errors import ConfigError
from mailwright._stores.interface.store import Store
from mailwright._stores.postgres.client.address import Address
from mailwright._stores.postgres.server import Server
from mailwright._stores.postgres.store import PostgresStore
from mailwright.backend._sql import SqlBackend

_IS_CROWDED = """
    SELECT count(*) * 3 > current_setting('max_connections')::int FROM pg_stat_get_backend_idset()
"""


class PostgresBackend(SqlBackend):
    """Keeps its connections from one store to the next, as connecting is slower than a race."""

    name = "mailwright (postgresql)"

    def open_store(self, folder: Path, namespace: str, options: dict[str, str]) -> Store:
        address = self._address = _address(namespace, options)
        self._server = Server.join(address, self)
        # Connect now, so that a new process takes the same steps in a race as a reused one.
        self._server.pool.give_back(self._server.pool.borrow(address))
        self._server.presences.connect(address).script("SELECT")
        store = PostgresStore(address, self.random)
        self.database = store.database
        return store

    def close(self) -> None:
        if self._is_open:
            super().close()
            self._run_and_leave_room(self._address)

    def teardown(self, namespace: str, options: dict[str, str]) -> None:
        address = _address(namespace, options)
        # The server may still be making the tables, for a process that has been killed.
        lock = f"SELECT pg_advisory_lock({address.key('.schema')})"
        drop = f"DROP SCHEMA IF EXISTS {namespace} CASCADE"
        self._run_and_leave_room(address, lock, drop, lock.replace("_lock", "_unlock"))

    def _run_and_leave_room(self, address: Address, *statements: str) -> None:
        """Run statements, and then close our connections if the server is short of them."""
        server = self._server = Server.join(address, self)
        connection = server.pool.borrow(address)
        try:
            for statement in statements:
                connection.script(statement)
            [[(is_crowded,)]] = connection.exchange([(_IS_CROWDED, ())])
        finally:
            server.pool.give_back(connection)
        if is_crowded:
            server.leave(self)


def _address(namespace: str, options: dict[str, str]) -> Address:
    if "url" not in options:
        raise ConfigError("name the server with --option url=postgresql://…")
    return Address(options["url"], namespace)
