"""The PostgreSQL store as a backend. Each of the harness's stores is a schema of its own."""

import contextlib
from pathlib import Path

from mailwright._errors import ConfigError
from mailwright._stores.interface import Store
from mailwright._stores.postgres import schema
from mailwright._stores.postgres.address import Address
from mailwright._stores.postgres.connection import Connection
from mailwright._stores.postgres.store import PostgresStore
from mailwright.backend._sql import SqlBackend


class PostgresBackend(SqlBackend):
    name = "mailwright (postgresql)"

    def open_store(self, folder: Path, namespace: str, options: dict[str, str]) -> Store:
        store = PostgresStore(_address(namespace, options), self.random)
        self.database = store.database
        return store

    def teardown(self, namespace: str, options: dict[str, str]) -> None:
        address = _address(namespace, options)
        with contextlib.closing(Connection(address)) as connection:
            schema.drop(connection, address)


def _address(namespace: str, options: dict[str, str]) -> Address:
    if "url" not in options:
        raise ConfigError("name the server with --option url=postgresql://…")
    return Address(options["url"], namespace)
