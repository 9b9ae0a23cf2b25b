"""The SQL schema, and the `Database` protocol that SQLite and PostgreSQL each implement."""

import contextlib
from collections.abc import Collection, Iterator
from typing import Any, Protocol

from mailwright._common.errors import StoreError

FORMAT = 1

Row = tuple[Any, ...]

# `serial` is a primary key that grows with each row, and `time` takes RFC 3339 text.
SCHEMA = """
CREATE TABLE messages (
    seq {serial},
    recipient TEXT NOT NULL,
    shelf TEXT NOT NULL DEFAULT 'waiting',
    id TEXT NOT NULL,
    checksum BIGINT NOT NULL,
    status TEXT NOT NULL,
    claimer TEXT,
    failures INTEGER NOT NULL DEFAULT 0,
    redelivery BOOLEAN NOT NULL DEFAULT FALSE,
    resolved_at {time},
    delivered_to TEXT,
    damage TEXT,
    sender TEXT NOT NULL,
    sender_session TEXT,
    reply_to TEXT,
    taint TEXT,
    sent_at {time} NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX messages_in_order ON messages (recipient, shelf, seq);
CREATE TABLE runs (
    token VARCHAR(16) NOT NULL,
    producer VARCHAR(64) NOT NULL,
    session VARCHAR(128) NOT NULL,
    pid INTEGER NOT NULL,
    started_at {time} NOT NULL
);
CREATE TABLE producers (name VARCHAR(64) PRIMARY KEY);
CREATE TABLE taints (session VARCHAR(128), flag VARCHAR(16), PRIMARY KEY (session, flag));
CREATE TABLE records (kind TEXT, key TEXT, value TEXT NOT NULL, PRIMARY KEY (kind, key));
CREATE TABLE ledger (seq {serial}, month TEXT NOT NULL, line TEXT NOT NULL);
CREATE INDEX ledger_in_order ON ledger (month, seq);
"""

NESTED = "the store cannot be changed from inside one of its transactions"
NOTHING_CHANGED = "nothing was changed"
OUTCOME_UNKNOWN = "it is not known whether the change was stored"


class Database(Protocol):
    """A way to run SQL.

    Parameters are written `?1`, `?2`. A transaction belongs to the thread that began it.
    """

    def begin(self, lock: str, *, durable: bool) -> None:
        """Take a lock, by the first read at the latest. Unless this fails, `end` must follow."""

    def read(self, statement: str, *parameters: object) -> list[Row]:
        """Read, inside this thread's transaction if it has one."""

    def write(self, statement: str, *rows: Row) -> None:
        """Run a statement for each row of parameters, by the commit at the latest."""

    def commit(self, wakes: Collection[str] = ()) -> None:
        """Store the changes, and wake the watchers of these channels. Only `end` may follow."""

    def end(self) -> None:
        """Undo what was not committed. Never fails."""


@contextlib.contextmanager
def transaction(database: Database, lock: str, *, durable: bool) -> Iterator[None]:
    """Begin and end a transaction. The caller must commit, or it is rolled back."""
    database.begin(lock, durable=durable)
    try:
        yield
    finally:
        database.end()


def check_format(version: int, place: str) -> None:
    """Raise if a later release wrote the store."""
    if version > FORMAT:
        raise StoreError(
            f"the store in {place} has format {version}, "
            f"and this release reads up to {FORMAT}: upgrade mailwright"
        )
