"""Reads and writes one mailbox's folder, with a cache that spares reading most files again.

Each scan lists the folder, so no timestamp can hide new mail. A resolved message never changes, so
its file is read once. Any other is read again when `stat` shows a change. Inodes are reused and
timestamps are coarse, so each rewrite is also longer than the file that it replaces.

Every write is a synced sibling, renamed into place. So a reader needs no lock.
"""

import errno
import os
import stat

from msgspec import Struct
from msgspec.structs import replace

from mailwright._common.records import RESOLVED, UNREADABLE, Entry, Message, Unreadable
from mailwright._common.system import disk
from mailwright._stores.files.mail import codec

# These errors mean that the file itself is bad. Any other may be temporary, and is raised.
_NOT_A_MESSAGE = (errno.ELOOP, errno.EACCES, errno.ENXIO, errno.EOPNOTSUPP)
_LARGEST_CACHED_BYTES = 4096


class File(Struct, frozen=True):
    """A message file as read or written. `version` is its size, inode and time of change."""

    message: Message
    position: int
    resolved_position: int
    content: bytes
    version: tuple[int, ...] = ()


class _Cached(Struct, frozen=True):
    """What is remembered of a message's file."""

    position: int
    resolved_position: int
    entry: Entry
    version: tuple[int, ...]


class Scan(Struct, frozen=True):
    """A folder at one moment, by file name. `others` are all names but resolved messages'.

    `resolved` has each one's resolved position, and then its position.
    """

    names: list[str] = []
    others: set[str] = set()
    resolved: dict[str, tuple[int, int]] = {}
    unresolved: dict[str, _Cached] = {}
    last_position: int = 0
    identity: tuple[int, ...] = ()

    def entries(self) -> list[Entry]:
        in_order = sorted(self.unresolved.values(), key=lambda cached: cached.position)
        return [cached.entry for cached in in_order]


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
        before, identity = self._latest, self._identity()
        if identity != before.identity:
            before = Scan()
        names = disk.list_folder(self.path)
        others, resolved, last_position = before.others, before.resolved, before.last_position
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
                last_position = max(last_position, cached.position)
                if cached.entry.status in RESOLVED:
                    newly_resolved[name] = cached.resolved_position, cached.position
                else:
                    unresolved[name] = cached
        if newly_resolved:
            others, resolved = others.difference(newly_resolved), resolved | newly_resolved
        self._latest = latest = Scan(names, others, resolved, unresolved, last_position, identity)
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
                content = new.content[:-1].ljust(len(old.content) if old else 0) + b"\n"
                drafts.append(path)
                version = _version(disk.write_synced(f"{path}.tmp", content))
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

    def _identity(self) -> tuple[int, ...]:
        """What changes if the folder is replaced by a copy. Nothing else touches its lock file."""
        try:
            status = os.lstat(f"{self.path}/.lock")
        except FileNotFoundError:
            return ()
        return status.st_ino, status.st_ctime_ns

    def _refresh(self, id: str, cached: _Cached | None) -> _Cached | None:
        """The cached state if the file is unchanged, or else its new state. None if it is gone."""
        try:
            if cached and cached.version == _version(os.lstat(self.file_path(id))):
                return cached
        except FileNotFoundError:
            return None
        file = self.read(id)
        if not isinstance(file, File):
            return _Cached(0, 0, Entry(id, 0, UNREADABLE), ()) if file else None
        found = file.message
        state = (found.status, found.claimer, found.failures, found.redelivery)
        entry = Entry(id, found.checksum, *state, released=found.released)
        return _Cached(file.position, file.resolved_position, entry, file.version)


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
