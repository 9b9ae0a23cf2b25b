"""One connection to the SQLite file, shared by the threads of a process.

- Writers and openers queue on a flock. SQLite's own lock is polled with sleeps, starves some
  writers, and fails at once when two processes turn on WAL together.
- SQLite syncs only around checkpoints. A durable commit syncs the log itself, after letting the
  next writer in. By then its pages are still in the log, or a checkpoint has synced them.
- No connection is open during a fork. A child would inherit SQLite's belief that it holds the
  file's locks, and so write to a log that another process feels free to delete.
"""

import contextlib
import fcntl
import os
import sqlite3
import sys
import threading
import weakref
import zlib
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from mailwright._errors import StoreError
from mailwright._stores.files import disk
from mailwright._stores.sql.database import (
    FORMAT,
    NOTHING_CHANGED,
    OUTCOME_UNKNOWN,
    SCHEMA,
    Row,
    check_format,
)

_BUSY_SECONDS = 30
_SETTINGS = """
    PRAGMA synchronous = NORMAL;
    PRAGMA checkpoint_fullfsync = ON;
    PRAGMA journal_size_limit = 8388608;
    PRAGMA temp_store = MEMORY;
"""
_TABLES = SCHEMA.format(serial="INTEGER PRIMARY KEY", time="TEXT")
_FAILURES = (sqlite3.Error, OSError)

_sync = disk.sync if sys.platform == "darwin" else os.fdatasync


class _Open:
    """The connection, and the two descriptors that go with it."""

    def __init__(self, path: Path) -> None:
        with contextlib.ExitStack() as closing:
            self.lock = closing.enter_context(disk.lock_folder(path.parent)).fileno()
            # SQLite would make it 0644. Closing any other descriptor of it would drop its locks.
            with contextlib.suppress(FileExistsError):
                os.close(disk.open_private(path, os.O_RDONLY | os.O_EXCL))
            self.connection = sqlite3.connect(
                path, _BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            closing.callback(self.connection.close)
            self.cursor = self.connection.cursor()
            self._prepare(path)
            self.log = os.open(f"{path.resolve()}-wal", os.O_RDONLY)
            closing.callback(os.close, self.log)
            fcntl.flock(self.lock, fcntl.LOCK_UN)
            self.close = weakref.finalize(self, closing.pop_all().close)
            self.close.atexit = False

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


class SqliteDatabase:
    def __init__(self, folder: Path) -> None:
        self.path = folder / "mail.db"
        self._bells = f"{folder}/bells"
        self._open: _Open | None = None
        self._in_transaction = False
        self._turn = threading.RLock()
        with _no_new_databases:
            _databases.add(self)

    def bell(self, channel: str) -> str:
        """The folder that a channel's watchers watch. All share 256, so that none pile up."""
        return f"{self._bells}/{zlib.crc32(channel.encode()) % 256:02x}"

    @contextlib.contextmanager
    def transaction(self, lock: str) -> Iterator[None]:
        with self._turn:
            if self._in_transaction:
                raise StoreError("the store cannot be changed from inside one of its transactions")
            try:
                self._begin()
                yield
            finally:
                if self._in_transaction:
                    self._roll_back()

    def run(self, statement: str, *parameters: object) -> list[Row]:
        with self._turn:
            try:
                if self._in_transaction:
                    opened = self._held()
                elif self._is_open() or disk.exists(self.path):
                    opened = self._opened()
                else:
                    return []
                return _fetch(opened, statement, parameters)
            except _FAILURES as error:
                raise self._failure(error, NOTHING_CHANGED) from error

    def run_each(self, statement: str, rows: Sequence[Row]) -> None:
        try:
            self._held().cursor.executemany(statement, rows)
        except _FAILURES as error:
            raise self._failure(error, NOTHING_CHANGED) from error

    def commit(self, wakes: Collection[str] = (), *, durable: bool) -> None:
        opened = self._held()
        try:
            # Sessions are read under the lock, so theirs can ring where no death can prevent it.
            for channel in wakes:
                if channel[0] == ".":
                    self._ring(channel)
            opened.cursor.execute("COMMIT")
            fcntl.flock(opened.lock, fcntl.LOCK_UN)
            self._in_transaction = False
            for channel in wakes:
                if channel[0] != ".":
                    self._ring(channel)
            if durable:
                _sync(opened.log)
        except _FAILURES as error:
            raise self._failure(error, OUTCOME_UNKNOWN) from error

    def close(self) -> None:
        with self._turn:
            opened, self._open = self._open, None
            if opened:
                with contextlib.suppress(*_FAILURES):
                    opened.close()

    def _begin(self) -> None:
        try:
            self._is_open()
            opened = self._opened()
            self._in_transaction = True
            fcntl.flock(opened.lock, fcntl.LOCK_EX)
            opened.cursor.execute("BEGIN IMMEDIATE")
        except _FAILURES as error:
            raise self._failure(error, NOTHING_CHANGED) from error

    def _roll_back(self) -> None:
        self._in_transaction = False
        if opened := self._open:
            try:
                opened.connection.rollback()
                fcntl.flock(opened.lock, fcntl.LOCK_UN)
            except _FAILURES:
                self.close()

    def _is_open(self) -> bool:
        """A store that someone has deleted is let go of, or what we wrote would reach nobody."""
        if self._open and not os.fstat(self._open.log).st_nlink:
            self.close()
        return self._open is not None

    def _opened(self) -> _Open:
        self._open = self._open or _Open(self.path)
        return self._open

    def _held(self) -> _Open:
        if not self._open:
            raise StoreError(f"{self.path} was closed during a transaction; {NOTHING_CHANGED}")
        return self._open

    def _ring(self, channel: str) -> None:
        # A waiter looks again within a second, so a bell that fails is no reason to fail a send.
        if os.access(bell := self.bell(channel), os.F_OK):
            from mailwright._stores.files.watch import ring

            with contextlib.suppress(OSError):
                ring(Path(bell))

    def _failure(self, error: Exception, outcome: str) -> StoreError:
        """Closing undoes the transaction and frees every lock. The next call opens it anew."""
        self.close()
        cause = getattr(error, "strerror", None) or error
        return StoreError(f"cannot use {self.path}: {cause}; {outcome}")


def _fetch(opened: _Open, statement: str, parameters: Row) -> list[Row]:
    try:
        return opened.cursor.execute(statement, parameters).fetchall()
    except sqlite3.OperationalError as error:
        if hasattr(error, "sqlite_errorcode"):
            raise
    # Python has met text that is not UTF-8. One such row must not hide the others.
    opened.connection.text_factory = lambda text: text.decode(errors="replace")
    return opened.cursor.execute(statement, parameters).fetchall()


_databases: "weakref.WeakSet[SqliteDatabase]" = weakref.WeakSet()
_no_new_databases = threading.RLock()
_held_for_fork: list[SqliteDatabase] = []


def _before_fork() -> None:
    _no_new_databases.acquire()
    for database in list(_databases):
        database._turn.acquire()
        _held_for_fork.append(database)
        database.close()


def _after_fork() -> None:
    while _held_for_fork:
        _held_for_fork.pop()._turn.release()
    _no_new_databases.release()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
