"""Reads and writes one mailbox's folder, with a cache that spares reading most files again.

Each scan lists the folder, so no timestamp can hide new mail. A resolved message never changes, so
its file is read once. Any other is read again when `stat` shows a change. Inodes are reused and
timestamps are coarse, so every write ends by moving the file's time back, which lets the next write
show even within the same tick. There are two ways to write:

- A rewrite is a synced sibling, renamed into place, and is longer than the file that it replaces.
- A first claim and its confirm change only the file's head, which lies within one disk sector.
  Each is one write in place, with no sync: a power cut leaves the old head or the new one.

A reader with no lock can meet a write in place halfway. A claim changes only letters inside
strings, so that any mix is a whole message. Half a confirm may look unreadable, which is one reason
why a file is quarantined only under the lock.
"""

import errno
import os
import stat

from msgspec import Struct
from msgspec.structs import replace

from mailwright._common.records import (
    CLAIMED,
    DELIVERED,
    PENDING,
    RESOLVED,
    UNREADABLE,
    Entry,
    Message,
    Unreadable,
)
from mailwright._common.system import disk
from mailwright._stores.files.mail import codec

# These errors mean that the file itself is bad. Any other may be temporary, and is raised.
_NOT_A_MESSAGE = (errno.ELOOP, errno.EACCES, errno.ENXIO, errno.EOPNOTSUPP)
_LARGEST_CACHED_BYTES = 4096
_IN_PLACE = ((PENDING, CLAIMED), (CLAIMED, DELIVERED))
_BACKDATE_NS = 2 * 10**9


class File(Struct, frozen=True):
    """A message file as read or written. `version` is its size, inode and time of change."""

    message: Message
    position: int
    content: bytes
    version: tuple[int, ...] = ()


class _Cached(Struct, frozen=True):
    """What is remembered of an unresolved message's file."""

    position: int
    entry: Entry
    version: tuple[int, ...]


class Scan(Struct, frozen=True):
    """A folder at one moment, by file name. `others` are all names but resolved messages'."""

    names: list[str] = []
    others: set[str] = set()
    resolved_positions: dict[str, int] = {}
    unresolved: dict[str, _Cached] = {}

    def entries(self) -> list[Entry]:
        in_order = sorted(self.unresolved.values(), key=lambda cached: cached.position)
        return [cached.entry for cached in in_order]

    def last_position(self) -> int:
        positions = [cached.position for cached in self.unresolved.values()]
        return max([max(self.resolved_positions.values(), default=0), *positions])


def message_ids(names: set[str]) -> list[str]:
    return sorted(name[:-5] for name in names if name.endswith(".json") and name[0] != ".")


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_size, status.st_ino, status.st_mtime_ns


class Folder:
    """One mailbox's folder. Threads may share it, since each scan checks the cached one."""

    def __init__(self, root: str, recipient: str) -> None:
        self.path = f"{root}/{recipient}"
        self._recipient = recipient
        self._latest = Scan()
        self._written: dict[str, File] = {}

    def file_path(self, id: str) -> str:
        return f"{self.path}/{id}.json"

    def scan(self) -> Scan:
        """List the folder, and read only the files that are new or have changed."""
        before = self._latest
        names = disk.list_folder(self.path)
        others, resolved = before.others, before.resolved_positions
        if names != before.names:
            others = set(names).difference(resolved)
            if len(names) - len(others) != len(resolved):
                resolved = {name: resolved[name] for name in names if name in resolved}
        elif not before.unresolved:
            return before
        unresolved, newly_resolved = {}, {}
        for id in message_ids(others):
            name = f"{id}.json"
            if cached := self._refresh(id, before.unresolved.get(name)):
                if cached.entry.status in RESOLVED:
                    newly_resolved[name] = cached.position
                else:
                    unresolved[name] = cached
        if newly_resolved:
            others, resolved = others.difference(newly_resolved), resolved | newly_resolved
        self._latest = latest = Scan(names, others, resolved, unresolved)
        return latest

    def forget(self) -> None:
        """Drop the cache, so that the next scan reads every file."""
        self._latest = Scan()

    def write(self, changes: list[tuple[File | None, File]]) -> None:
        """Store each pair's new file in place of its old one. Hold the lock.

        Siblings are all written before any is renamed, so that a full disk changes none of them.
        """
        written, drafts = [], []
        try:
            for old, new in changes:
                path = self.file_path(new.message.id)
                if old and _fits_in_place(old, new) and (version := _overwrite_start(path, new)):
                    written.append(replace(new, version=version))
                    continue
                content = new.content[:-1].ljust(len(old.content) if old else 0) + b"\n"
                drafts.append(path)
                version = _backdate(f"{path}.tmp", disk.write_synced(f"{path}.tmp", content))
                written.append(replace(new, content=content, version=version))
            for path in drafts:
                disk.rename(f"{path}.tmp", path)
        except OSError:
            for path in drafts:
                disk.discard(f"{path}.tmp")
            raise
        self._written = {
            file.message.id: file for file in written if len(file.content) <= _LARGEST_CACHED_BYTES
        }

    def read(self, id: str) -> File | Unreadable | None:
        """Read one message's file. None if it is gone."""
        path = self.file_path(id)
        try:
            if (ours := self._written.get(id)) and ours.version == _version(os.lstat(path)):
                return ours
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

    def _refresh(self, id: str, cached: _Cached | None) -> _Cached | None:
        """The cached state if the file is unchanged, or else its new state. None if it is gone."""
        try:
            if cached and cached.version == _version(os.lstat(self.file_path(id))):
                return cached
        except FileNotFoundError:
            return None
        file = self.read(id)
        if not isinstance(file, File):
            return _Cached(0, Entry(id, 0, UNREADABLE), ()) if file else None
        found = file.message
        state = (found.status, found.claimer, found.failures, found.redelivery)
        return _Cached(file.position, Entry(id, found.checksum, *state), file.version)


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


def _fits_in_place(old: File, new: File) -> bool:
    return (
        (old.message.status, new.message.status) in _IN_PLACE
        and len(old.content) == len(new.content)
        and old.content[codec.HEAD_BYTES :] == new.content[codec.HEAD_BYTES :]
    )


def _backdate(file: str | int, status: os.stat_result) -> tuple[int, ...]:
    """Set a file's time to before the one in `status`. Returns the file's version."""
    modified_ns = status.st_mtime_ns - _BACKDATE_NS
    os.utime(file, ns=(status.st_atime_ns, modified_ns))
    return status.st_size, status.st_ino, modified_ns


def _overwrite_start(path: str, new: File) -> tuple[int, ...] | None:
    """Overwrite a file's head in place. Returns its new version, or None if it is read-only."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_NOFOLLOW)
    except PermissionError:
        return None
    try:
        before = os.fstat(descriptor)
        disk.write_all(descriptor, new.content[: codec.HEAD_BYTES])
        return _backdate(descriptor, before)
    finally:
        os.close(descriptor)
