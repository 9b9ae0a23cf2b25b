"""Mailboxes as rows of one table.

A row's `shelf` is `waiting`, `resolved` or `quarantined`. The one index goes by shelf and not by
status, so a poll passes over no resolved mail, and a claim leaves the index as it is.
"""

import contextlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Self

from msgspec.structs import replace

from mailwright._common.errors import StoreError
from mailwright._common.records import PENDING, RESOLVED, Entry, Message, Unreadable
from mailwright._stores.sql import rows
from mailwright._stores.sql.database import Database, Row
from mailwright._stores.sql.runs import SqlRuns

_WAITING = "FROM messages WHERE recipient = ?1 AND shelf = 'waiting'"
_RESOLVED = "FROM messages WHERE recipient = ?1 AND shelf = 'resolved'"
_ENTRIES = f"SELECT {rows.ENTRY_COLUMNS} {_WAITING} ORDER BY seq"
_ENTRY = f"SELECT {rows.ENTRY_COLUMNS} {_WAITING} AND id = ?2 ORDER BY seq"
_LOAD = f"SELECT {rows.MESSAGE_COLUMNS} {_WAITING} AND seq BETWEEN ?2 AND ?3"
_ADD = """
    INSERT INTO messages
        (recipient, id, checksum, status, sender, sender_session, reply_to, taint, sent_at, body)
    VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)
"""
_SET_STATE = "UPDATE messages SET status = ?2, claimer = ?3, failures = ?4, redelivery = ?5"
_UPDATE = f"{_SET_STATE} WHERE seq = ?1"
_RESOLVE = f"{_SET_STATE}, resolved_at = ?6, delivered_to = ?7, shelf = 'resolved' WHERE seq = ?1"
_QUARANTINE = "UPDATE messages SET shelf = 'quarantined', damage = ?2 WHERE seq = ?1"
_DROP_RESOLVED = f"""
    DELETE {_RESOLVED} AND seq <= (SELECT seq {_RESOLVED} ORDER BY seq DESC LIMIT 1 OFFSET ?2)
"""


class SqlTransaction:
    """A `MailTransaction` in SQL. Call `entries` first: it learns each id's row."""

    def __init__(self, database: Database, recipient: str, durable: bool) -> None:
        self._database = database
        self._recipient = recipient
        self._durable = durable
        self._seqs: dict[str, int] = {}
        self._wakes: Collection[str] = ()

    def __enter__(self) -> Self:
        self._database.begin(self._recipient, durable=self._durable)
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if failure is None:
                self._database.commit(self._wakes)
        finally:
            self._database.end()

    def entries(self, ids: Collection[str] | None = None) -> Sequence[Entry]:
        # An id that a caller made up may hold text that the database cannot take.
        if ids and len(ids) == 1 and all(map(str.isprintable, ids)):
            found = self._database.read(_ENTRY, self._recipient, *ids)
        else:
            found = self._database.read(_ENTRIES, self._recipient)
        entries, self._seqs = rows.entries(found)
        return entries

    def load(self, ids: Sequence[str]) -> Sequence[Message | Unreadable]:
        if not (seqs := [self._seqs[id] for id in ids]):
            return []
        found = self._database.read(_LOAD, self._recipient, min(seqs), max(seqs))
        by_seq = {row[0]: row for row in found}
        return [_read(id, by_seq[seq]) for id, seq in zip(ids, seqs, strict=True) if seq in by_seq]

    def add(self, message: Message) -> None:
        if message.id in self._seqs:
            raise StoreError(f"the id {message.id} is taken: send the message again")
        row = (
            self._recipient,
            message.id,
            message.checksum,
            message.status,
            message.sender,
            message.sender_session,
            message.reply_to,
            rows.taint_text(message.taint),
            message.sent_at.isoformat(),
            message.body,
        )
        self._database.write(_ADD, row)
        self._wakes = (self._recipient,)

    def update(self, entries: Sequence[Entry]) -> None:
        waiting: list[Row] = []
        resolved: list[Row] = []
        for each in entries:
            state = (self._seqs[each.id], each.status, each.claimer, each.failures, each.redelivery)
            if each.status in RESOLVED:
                at = each.resolved_at and each.resolved_at.isoformat()
                resolved.append((*state, at, each.delivered_to))
            else:
                waiting.append(state)
            if each.status == PENDING:
                self._wakes = (self._recipient,)
        if waiting:
            self._database.write(_UPDATE, *waiting)
        if resolved:
            self._database.write(_RESOLVE, *resolved)

    def quarantine(self, record: Unreadable) -> Unreadable:
        self._database.write(_QUARANTINE, (self._seqs[record.id], record.reason))
        return replace(record, quarantined=True)

    def drop_resolved(self, keep: int) -> None:
        self._database.write(_DROP_RESOLVED, (self._recipient, keep))


class SqlMail(SqlRuns):
    """The `MailStore` of both SQL stores."""

    def transaction(self, recipient: str, *, durable: bool) -> SqlTransaction:
        return SqlTransaction(self._database, recipient, durable)

    def peek(self, recipient: str) -> Sequence[Entry]:
        found = self._database.read(_ENTRIES, recipient)
        return rows.entries(found)[0] if found else ()

    def read(self, recipient: str, *, resolved: bool) -> Sequence[Message]:
        shelves = "'waiting', 'resolved'" if resolved else "'waiting'"
        return self._messages(f"recipient = ?1 AND shelf IN ({shelves})", recipient)

    def unreadable(self, recipient: str) -> Sequence[Unreadable]:
        waiting = self._database.read(f"SELECT {rows.MESSAGE_COLUMNS} {_WAITING}", recipient)
        entries, _ = rows.entries(row[:7] for row in waiting)
        found = [_read(entry.id, row) for entry, row in zip(entries, waiting, strict=True)]
        quarantined = self._database.read(
            "SELECT seq, id, damage FROM messages WHERE recipient = ?1 AND shelf = 'quarantined' "
            "ORDER BY seq",
            recipient,
        )
        return [each for each in found if isinstance(each, Unreadable)] + [
            rows.unreadable(str(id), seq, str(damage), quarantined=True)
            for seq, id, damage in quarantined
        ]

    def search(self, fragment: str) -> Sequence[Message]:
        # Unlike LIKE, this is literal and minds case in both databases.
        return self._messages("replace(id, ?1, '') <> id AND shelf <> 'quarantined'", fragment)

    def recipients(self) -> Sequence[str]:
        return rows.names(self._database.read("SELECT DISTINCT recipient FROM messages"))

    def _messages(self, condition: str, parameter: str) -> list[Message]:
        select = f"SELECT {rows.MESSAGE_COLUMNS} FROM messages WHERE {condition} ORDER BY seq"
        return list(_readable(self._database.read(select, parameter)))


def _read(id: str, row: Row) -> Message | Unreadable:
    try:
        message = rows.message(row)
    except ValueError as error:
        return rows.unreadable(id, row[0], str(error))
    if message.id != id:
        return rows.unreadable(id, row[0], "its state is not valid, or another row has its id")
    return message


def _readable(found: Iterable[Row]) -> Iterator[Message]:
    for row in found:
        with contextlib.suppress(ValueError):
            yield rows.message(row)
