"""The note that a migration leaves on a store's fence, and the lock that it holds meanwhile."""

import os
from typing import Literal

import msgspec

from mailwright._common.config import Config
from mailwright._common.system import disk
from mailwright._common.system.fork import Descriptor
from mailwright._stores.interface.store import Store


class Note(msgspec.Struct, frozen=True):
    """How far a migration has come with this store.

    The old store is `leaving`, and then `left`. The new one is `filling`, and then `filled`.
    `copies` has the ids, by mailbox, of the messages whose current state is in the other store.
    """

    stage: Literal["leaving", "left", "filling", "filled"]
    config: str
    copies: dict[str, list[str]] = {}

    @property
    def is_whole(self) -> bool:
        """Whether the store is the one to use, provided that the config still names it."""
        return self.stage in ("leaving", "filled")


def name_of(config: Config) -> str:
    """What tells this config from that of another user or machine which shares the store."""
    return f"{os.uname().nodename}:{config.path.resolve()}"


def read(store: Store) -> Note | None:
    if (text := store.fence.read()) is None:
        return None
    try:
        return msgspec.json.decode(text, type=Note)
    except ValueError:
        return Note("left", "")


def put_up(store: Store, note: Note) -> None:
    store.fence.put_up(msgspec.json.encode(note).decode())


def lock(config: Config) -> Descriptor:
    """Wait until no migration is running under this config, and keep one from starting."""
    with disk.store_errors("wait for a migration"):
        return disk.lock_folder(config.path.parent / ".migration")
