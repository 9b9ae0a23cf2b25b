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
import threading
import weakref
import zlib
from collections.abc import Collection
from pathlib import Path

from mailwright._common.errors import StoreError
from mailwright._common.system import disk
from mailwright._stores.sql.database import NESTED, NOTHING_CHANGED, OUTCOME_UNKNOWN, Row
from mailwright._stores.sqlite.connection import Connection, sync

_FAILURES = (sqlite3.Error, OSError)


class SqliteDatabase:
    """The `Database` on SQLite. One file has one lock, so the names of locks are ignored."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "mail.db"
        self._bells = f"{folder}/bells"
        self._connection: Connection | None = None
        self._mutex = threading.RLock()
        self._writer: Connection | None = None
        """The connection, from `begin` to `end`. It refuses all statements if it is closed."""
        self._durable = False
        with _no_new_databases:
            _databases.add(self)

    def bell(self, channel: str) -> str:
        """The folder that is rung when a channel changes. Channels are hashed onto 256."""
        return f"{self._bells}/{zlib.crc32(channel.encode()) % 256:02x}"

    def begin(self, lock: str, *, durable: bool) -> None:
        self._mutex.acquire()
        if self._writer:
            self._mutex.release()
            raise StoreError(NESTED)
        try:
            if durable and self._connection and self._connection.is_orphaned():
                self.close()
            connection = self._connection = self._connection or Connection(self.path)
            fcntl.flock(connection.lock, fcntl.LOCK_EX)
            connection.cursor.execute("BEGIN IMMEDIATE")
            self._writer, self._durable = connection, durable
        except BaseException as error:
            self.close()
            self._mutex.release()
            if isinstance(error, _FAILURES):
                raise self._failure(error, NOTHING_CHANGED) from error
            raise

    def read(self, statement: str, *parameters: object) -> list[Row]:
        with self._mutex:
            try:
                if connection := self._writer or self._connection:
                    found = connection.cursor.execute(statement, parameters).fetchall()
                    if found or self._writer or not connection.is_orphaned():
                        return found
                    self.close()
                if not disk.exists(self.path):
                    return []
                self._connection = Connection(self.path)
            except _FAILURES as error:
                if not (self._connection and _is_about_utf8(error)):
                    self.close()
                    raise self._failure(error, NOTHING_CHANGED) from error
                # Invalid UTF-8 must not hide the other rows. The bad row then fails its checksum.
                self._connection.sqlite.text_factory = lambda text: text.decode(errors="replace")
            return self.read(statement, *parameters)

    def write(self, statement: str, *rows: Row) -> None:
        assert self._writer
        try:
            self._writer.cursor.executemany(statement, rows)
        except _FAILURES as error:
            self.close()
            raise self._failure(error, NOTHING_CHANGED) from error

    def commit(self, wakes: Collection[str] = ()) -> None:
        assert self._writer
        try:
            # Ring for sessions first, in case we die after the commit: their readers wait for the
            # lock. Mail is read without the lock, so its bell must follow the commit.
            for channel in wakes:
                if channel[0] == ".":
                    self._ring(channel)
            self._writer.cursor.execute("COMMIT")
            fcntl.flock(self._writer.lock, fcntl.LOCK_UN)
            log, self._writer = self._writer.log, None
            for channel in wakes:
                if channel[0] != ".":
                    self._ring(channel)
            if self._durable:
                sync(log)
        except _FAILURES as error:
            self.close()
            raise self._failure(error, OUTCOME_UNKNOWN) from error

    def end(self) -> None:
        try:
            if self._writer:
                self._writer.sqlite.rollback()
                fcntl.flock(self._writer.lock, fcntl.LOCK_UN)
        except _FAILURES:
            self.close()
        finally:
            self._writer = None
            self._mutex.release()

    def close(self) -> None:
        """Roll back and free every lock. The next statement opens the file again."""
        with self._mutex:
            connection, self._connection = self._connection, None
            if connection:
                with contextlib.suppress(*_FAILURES):
                    connection.close()

    def pause(self) -> None:
        """Close the connection, and keep other threads from opening one until `resume`."""
        self._mutex.acquire()
        self.close()

    def resume(self) -> None:
        self._mutex.release()

    def _ring(self, channel: str) -> None:
        # A waiter looks again within a second, so a bell that fails is no reason to fail a send.
        if os.access(bell := self.bell(channel), os.F_OK):
            from mailwright._common.system.watch import ring

            with contextlib.suppress(OSError):
                ring(Path(bell))

    def _failure(self, error: Exception, outcome: str) -> StoreError:
        cause = getattr(error, "strerror", None) or error
        return StoreError(f"cannot use {self.path}: {cause}; {outcome}")


def _is_about_utf8(error: Exception) -> bool:
    """Whether a column held invalid UTF-8. Python raises that, so it has no SQLite code."""
    return isinstance(error, sqlite3.OperationalError) and not hasattr(error, "sqlite_errorcode")


_databases: "weakref.WeakSet[SqliteDatabase]" = weakref.WeakSet()
_no_new_databases = threading.RLock()
_held_for_fork: list[SqliteDatabase] = []


def _before_fork() -> None:
    _no_new_databases.acquire()
    for database in list(_databases):
        database.pause()
        _held_for_fork.append(database)


def _after_fork() -> None:
    while _held_for_fork:
        _held_for_fork.pop().resume()
    _no_new_databases.release()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
