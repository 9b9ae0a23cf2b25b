"""Reads one mailbox's folder, and remembers enough of it to read little next time.

Each look lists the folder, so no timestamp can hide new mail. A resolved message never changes, so
its file is read once. Any other is read again when `stat` shows that it was rewritten.
"""

import errno
import os
import stat

from msgspec import Struct

from mailwright._records import RESOLVED, UNREADABLE, Entry, Message, Unreadable
from mailwright._stores.files import codec, disk

# These say something lasting about one file. Any other error may pass.
_NOT_A_MESSAGE = (errno.ELOOP, errno.EACCES, errno.ENXIO, errno.EOPNOTSUPP)


class File(Struct, frozen=True):
    message: Message
    place: int
    content: bytes
    version: tuple[int, ...]


class _Known(Struct, frozen=True):
    place: int
    entry: Entry
    version: tuple[int, ...]


class Look(Struct, frozen=True):
    """A folder at one moment, by file name. `others` are the names of no resolved message."""

    names: list[str] = []
    others: set[str] = set()
    resolved_places: dict[str, int] = {}
    unresolved: dict[str, _Known] = {}

    def entries(self) -> list[Entry]:
        in_order = sorted(self.unresolved.values(), key=lambda known: known.place)
        return [known.entry for known in in_order]

    def last_place(self) -> int:
        places = [known.place for known in self.unresolved.values()]
        return max([*places, *self.resolved_places.values()], default=0)


def message_ids(names: set[str]) -> list[str]:
    return sorted(name[:-5] for name in names if name.endswith(".json") and name[0] != ".")


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_size, status.st_ino, status.st_mtime_ns


class Folder:
    """Safe across threads: whichever `Look` is stored last, the next one checks it."""

    def __init__(self, root: str, recipient: str) -> None:
        self.path = f"{root}/{recipient}"
        self._recipient = recipient
        self._latest = Look()

    def file_path(self, id: str) -> str:
        return f"{self.path}/{id}.json"

    def look(self) -> Look:
        before = self._latest
        names = disk.list_folder(self.path)
        if names == before.names and not before.unresolved:
            return before
        present = set(names)
        resolved = before.resolved_places.copy()
        for name in resolved.keys() - present:
            del resolved[name]
        unresolved = {}
        others = present.difference(resolved)
        for id in message_ids(others):
            name = f"{id}.json"
            if known := self._know(id, before.unresolved.get(name)):
                if known.entry.status in RESOLVED:
                    resolved[name] = known.place
                else:
                    unresolved[name] = known
        self._latest = latest = Look(names, others, resolved, unresolved)
        return latest

    def forget(self) -> None:
        self._latest = Look()

    def read(self, id: str) -> File | Unreadable | None:
        """None if the file is gone."""
        path = self.file_path(id)
        try:
            content, status = _read_regular(path)
            return File(*codec.decode(content, self._recipient, id), content, _version(status))
        except FileNotFoundError:
            return None
        except ValueError as error:
            return Unreadable(id, path, str(error), quarantined=False)
        except OSError as error:
            if error.errno not in _NOT_A_MESSAGE:
                raise
            return Unreadable(
                id, path, f"it cannot be opened ({error.strerror})", quarantined=False
            )

    def _know(self, id: str, known: _Known | None) -> _Known | None:
        try:
            if known and known.version == _version(os.lstat(self.file_path(id))):
                return known
        except FileNotFoundError:
            return None
        file = self.read(id)
        if not isinstance(file, File):
            return _Known(0, Entry(id, 0, UNREADABLE), ()) if file else None
        found = file.message
        state = (found.status, found.claimer, found.failures, found.redelivery)
        return _Known(file.place, Entry(id, found.checksum, *state), file.version)


def _read_regular(path: str) -> tuple[bytes, os.stat_result]:
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise ValueError("it is not a regular file")
        if not 0 < status.st_size <= codec.LARGEST_FILE_BYTES:
            raise ValueError(f"it is {status.st_size:,} bytes long")
        content = b""
        while len(content) < status.st_size and (more := os.read(descriptor, status.st_size)):
            content += more
        return content, status
    finally:
        os.close(descriptor)
