"""Copies one store into another, checks the copy, and only then switches the config.

- The old store is fenced before it is read, so the copy misses no acknowledged write.
- Nothing is removed from it. Until the switch, it is the store in use: if this process dies, the
  next writer takes the fence down again.
- The new store's note lists what is copied before that is written. So a later migration into it
  knows which messages are leftovers to replace, and which are its own.
"""

import contextlib
import os
from collections.abc import Callable

from msgspec import Struct

from mailwright._common.config import Config, parse_config, read_config
from mailwright._common.errors import MailwrightError, StoreError
from mailwright._common.records import RESOLVED, UNRESOLVED, Message
from mailwright._common.taints import UNKNOWN, Taint
from mailwright._stores.interface.store import Store
from mailwright._stores.interface.tables import Changes, Records, Tables, all_lines
from mailwright._stores.moving import notes
from mailwright._stores.moving.notes import Note
from mailwright._stores.registry import open_store


class Contents(Struct, frozen=True):
    """All that a store holds and that can be moved. `left_behind` describes the rest."""

    mail: dict[str, list[Message]]
    producers: set[str]
    taints: dict[str, Taint]
    records: Records
    ledger: dict[str, list[str]]
    left_behind: list[str]

    def ids(self) -> dict[str, list[str]]:
        return {name: [message.id for message in each] for name, each in self.mail.items()}


def migrate(config: Config, setting: str, switch: Callable[[Store], None]) -> Contents | None:
    """Move to the store `setting`. Returns what was moved, or None if it is in use already.

    `switch` is given the new store, and must durably write the setting into the config.
    """
    with notes.lock(config), contextlib.ExitStack() as stack:
        config = parse_config(config.path, read_config(config.path), config.stores)
        if config.store == setting:
            return None
        old, new = (
            stack.enter_context(contextlib.closing(open_store(each, config.directory)))
            for each in (config.store, setting)
        )
        owner = notes.name_of(config)
        if (note := notes.read(old)) and not note.is_whole:
            raise MailwrightError(
                "the store in the config has been moved, or is an unfinished copy: "
                "set `store` to the one that holds the mail"
            )
        leftovers = _leftovers_in(new)
        try:
            _fence_off(old, new, owner)
            contents = _read(old)
            _copy(contents, new, leftovers, owner)
            notes.put_up(old, Note("leaving", owner, contents.ids()))
            _check(_read(old), _read(new))
        except BaseException:
            with contextlib.suppress(StoreError):
                old.fence.take_down()
            raise
        notes.put_up(new, Note("filled", owner, contents.ids()))
        switch(new)
        notes.put_up(old, Note("left", owner, contents.ids()))
        new.fence.take_down()
        return contents


def _leftovers_in(store: Store) -> dict[str, list[str]]:
    """What an earlier migration left in the new store. Refuses one with sessions of its own."""
    if note := notes.read(store):
        return note.copies
    with store.tables.transaction() as tables:
        if tables.scan("sessions") or tables.months():
            raise MailwrightError(
                "the new store already has sessions or a ledger of its own, which would be "
                "overwritten: empty it, or choose another; nothing was changed"
            )
    return {}


def _fence_off(old: Store, new: Store, owner: str) -> None:
    """Stop writes to the old store. Refuses if the new one is the same under another name."""
    mark = Note("leaving", owner, {"": [os.urandom(8).hex()]})
    notes.put_up(old, mark)
    if notes.read(new) == mark:
        raise MailwrightError("that is the store in use, by another address: just edit `store`")


def _read(store: Store) -> Contents:
    mail = {}
    left_behind: list[str] = []
    for name in store.mail.recipients():
        found = store.mail.read(name, resolved=True)
        bad = store.mail.unreadable(name)
        known = {m.id: m for m in reversed(found) if m.status in (*UNRESOLVED, *RESOLVED)}
        mail[name] = [message for message in found if known.get(message.id) is message]
        left_behind += map(str, bad)
        left_behind += [f"{m.id} has an unknown status" for m in found if m.id not in known]
    taints = {id: store.mail.conversation_taint(id) or UNKNOWN for id in store.mail.conversations()}
    with store.tables.transaction() as tables:
        records = _records(tables)
        ledger = {month: lines for month in tables.months() if (lines := _lines(tables, month))}
    return Contents(mail, set(store.mail.producers()), taints, records, ledger, left_behind)


def _records(tables: Tables) -> Records:
    return {(name, key): text for name in tables.names() for key, text in tables.scan(name).items()}


def _lines(tables: Tables, month: str) -> list[str]:
    """A month of the ledger. Damage may have left a NUL in it, which PostgreSQL cannot hold."""
    return [line.replace("\0", "\ufffd") for line in all_lines(tables, month)]


def _copy(contents: Contents, store: Store, leftovers: dict[str, list[str]], owner: str) -> None:
    ids = contents.ids()
    replaced = {n: sorted({*leftovers.get(n, ()), *ids.get(n, ())}) for n in {*leftovers, *ids}}
    notes.put_up(store, Note("filling", owner, replaced))
    for name in filter(None, replaced):
        with store.mail.transaction(name, durable=True) as transaction:
            transaction.remove(replaced[name])
        with store.mail.transaction(name, durable=True) as transaction:
            for message in contents.mail.get(name, ()):
                transaction.add(message)
    for name in contents.producers:
        store.mail.note_producer(name)
    for session, taint in contents.taints.items():
        store.mail.add_conversation_taint(session, taint)
    with store.tables.transaction() as tables:
        tables.commit(Changes(dict.fromkeys(_records(tables)), dropped_months=tables.months()))
    lines = [(month, line) for month, each in contents.ledger.items() for line in each]
    with store.tables.transaction() as tables:
        tables.commit(Changes(contents.records, lines))


def _check(original: Contents, copy: Contents) -> None:
    """Raise unless the copy has all that the original has. It may have mail of its own too."""
    differences = {
        "mail": any(
            messages != [each for each in copy.mail.get(name, ()) if each.id in ids]
            for name, messages in original.mail.items()
            for ids in [{message.id for message in messages}]
        ),
        "producers": not original.producers <= copy.producers,
        "taint": any(
            id not in copy.taints or copy.taints[id] | taint != copy.taints[id]
            for id, taint in original.taints.items()
        ),
        "sessions": original.records != copy.records,
        "ledger": original.ledger != copy.ledger,
    }
    if parts := [part for part, differs in differences.items() if differs]:
        raise StoreError(
            f"the copy differs in its {' and '.join(parts)}, so the old store stays in use: stop "
            "mecha and any earlier release of mailwright, which do not pause for a migration, "
            "and try again"
        )
