"""The usual send and confirm as one exchange with the server each.

The lock is then never held while a packet travels. Each statement has the condition under which a
transaction would have read nothing of note, and if that fails the caller makes such a transaction.
"""

from collections.abc import Collection, Sequence

from mailwright._common.records import Entry, Message
from mailwright._stores.interface.mail import Needs
from mailwright._stores.interface.store import Store
from mailwright._stores.postgres.database import PostgresDatabase
from mailwright._stores.sql.mail import ADD, DROP_RESOLVED, RESOLVE, SqlMail, new_row, state_of
from mailwright._stores.sql.selecting import ANY_NEEDED

_NOT_FENCED = "NOT EXISTS (SELECT 1 FROM fence)"
_ADD = f"{ADD} WHERE {_NOT_FENCED} AND NOT {ANY_NEEDED.format(most='?18::bigint')} RETURNING id"
_RESOLVE = f"""
    {RESOLVE} WHERE recipient = ?1 AND shelf = 'waiting' AND id = ?2
        AND status = 'claimed' AND claimer = ?11 AND {_NOT_FENCED}
    RETURNING id
"""
_DROP_RESOLVED = f"{DROP_RESOLVED} AND {_NOT_FENCED}"


class PostgresMail(SqlMail):
    has_shortcuts = True

    def __init__(self, database: PostgresDatabase, store: Store) -> None:
        super().__init__(database, store)
        self._write_at_once = database.write_at_once

    def try_to_add(self, message: Message, needs: Needs) -> bool:
        add = _ADD, (*new_row(message), needs.all_from)
        return bool(self._write_at_once(message.to, [add], wakes=[message.to]))

    def try_to_resolve(
        self, recipient: str, entries: Sequence[Entry], claimer: str, keep: int
    ) -> Collection[str]:
        updates = [(_RESOLVE, (recipient, each.id, *state_of(each), claimer)) for each in entries]
        resolved = self._write_at_once(recipient, [*updates, (_DROP_RESOLVED, (recipient, keep))])
        return [id for (id,) in resolved]
