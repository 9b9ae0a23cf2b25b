"""The SQLite store as a backend."""

from pathlib import Path

# Imported now, so that each process forked from this one starts with them loaded.
from mailwright._common.system import watch  # noqa: F401
from mailwright._stores.interface.store import Store
from mailwright._stores.sql import tables  # noqa: F401
from mailwright._stores.sqlite.store import SqliteStore
from mailwright.backend._sql import SqlBackend


class SqliteBackend(SqlBackend):
    name = "mailwright (sqlite)"

    def open_store(self, folder: Path, namespace: str, options: dict[str, str]) -> Store:
        store = SqliteStore(folder, self.random)
        self.database = store.database
        return store
