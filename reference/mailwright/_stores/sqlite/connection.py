"""Opens the SQLite file, and makes its tables on first use. The caller translates its errors."""

import contextlib
import fcntl
import os
import sqlite3
import sys
import weakref
from pathlib import Path

from mailwright._common.errors import StoreError
from mailwright._common.system import disk
from mailwright._stores.sql.database import FORMAT, SCHEMA, check_format

_BUSY_SECONDS = 30
_SETTINGS = """
    PRAGMA page_size = 2048;
    PRAGMA synchronous = NORMAL;
    PRAGMA checkpoint_fullfsync = ON;
    PRAGMA journal_size_limit = 8388608;
    PRAGMA temp_store = MEMORY;
"""
_TABLES = SCHEMA.format(serial="INTEGER PRIMARY KEY", time="TEXT")

sync = disk.sync if sys.platform == "darwin" else os.fdatasync


class Connection:
    """An open database, with descriptors for the writers' `lock` and the write-ahead `log`."""

    def __init__(self, path: Path) -> None:
        with contextlib.ExitStack() as closing:
            self.lock = closing.enter_context(disk.lock_folder(path.parent)).fileno()
            # Create it ourselves, as SQLite would make it 0644. Never open one that exists:
            # closing that descriptor would drop SQLite's POSIX locks on the file.
            with contextlib.suppress(FileExistsError):
                os.close(disk.open_private(path, os.O_RDONLY | os.O_EXCL))
            self.sqlite = sqlite3.connect(
                path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            closing.callback(self.sqlite.close)
            self.cursor = self.sqlite.cursor()
            self._prepare(path)
            self._path, self._file = str(path), path.stat()
            self.log = os.open(f"{path.resolve()}-wal", os.O_RDONLY)
            closing.callback(os.close, self.log)
            fcntl.flock(self.lock, fcntl.LOCK_UN)
            self.close = weakref.finalize(self, closing.pop_all().close)
            self.close.atexit = False

    def is_orphaned(self) -> bool:
        """Whether the file has been deleted or replaced, so that what we write reaches nobody."""
        try:
            return not os.path.samestat(os.stat(self._path), self._file)  # noqa: PTH116 - hot path
        except FileNotFoundError:
            return True

    def _prepare(self, path: Path) -> None:
        [(version,)] = self.cursor.execute("PRAGMA user_version")
        check_format(version, str(path))
        self.cursor.executescript(_SETTINGS)
        if self.cursor.execute("PRAGMA journal_mode = WAL").fetchall() != [("wal",)]:
            raise StoreError(f"cannot use {path}: its file system does not support SQLite's WAL")
        if not version:
            self.cursor.executescript(
                f"BEGIN IMMEDIATE; {_TABLES} PRAGMA user_version = {FORMAT}; COMMIT"
            )
        self.cursor.execute("PRAGMA user_version").fetchall()  # The first read opens the log.
