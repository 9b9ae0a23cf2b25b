"""Puts the parts of the SQLite store together. Presences and watches are files beside it."""

from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from mailwright._common.system import disk
from mailwright._common.system.presence import Presences
from mailwright._stores.interface.presence import Presence
from mailwright._stores.interface.store import Watch
from mailwright._stores.sql.mail import SqlMail
from mailwright._stores.sqlite.database import SqliteDatabase

if TYPE_CHECKING:
    from random import Random

    from mailwright._stores.sql.tables import SqlTables


class SqliteStore:
    """A store in `.sqlite` under a folder. Nothing on disk is touched until it is used."""

    def __init__(self, directory: Path, random: "Random | None" = None) -> None:
        folder = directory.absolute() / ".sqlite"
        self.database = SqliteDatabase(folder)
        self.mail = SqlMail(self.database, self)
        self._presences = Presences(folder / "presence", random)

    @cached_property
    def tables(self) -> "SqlTables":
        from mailwright._stores.sql.tables import SqlTables

        return SqlTables(self.database)

    def now(self) -> datetime:
        return datetime.now(UTC)

    def presence(self) -> Presence:
        return self._presences.create()

    def is_present(self, token: str) -> bool:
        return self._presences.is_present(token)

    def watch(self, channel: str) -> Watch:
        from mailwright._common.system.watch import FolderWatch

        bell = Path(self.database.bell(channel))
        with disk.store_errors("wait for mail"):
            disk.make_folder(bell)
            return FolderWatch(bell)

    def close(self) -> None:
        self.database.close()
