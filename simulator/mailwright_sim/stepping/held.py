"""Held system calls as steps: on files, on locks, and to a server."""

# This runs for every system call of every schedule, where pathlib would cost more than the call.
# ruff: noqa: PTH116, PTH119, PTH120

import fcntl
import os
import re
import socket
import stat
import struct
from collections.abc import Hashable

from msgspec import Struct

from mailwright_sim.stepping.connections import borrow, can_borrow
from mailwright_sim.stepping.footprint import NOTHING, Footprint
from mailwright_sim.stepping.step import FaultKind, Step
from mailwright_sim.stepping.syscalls import F_OFD_GETLK

FLOCK = struct.Struct("hhqqi4x")
_LOCK_BUCKETS = 16
_NEED_SPACE = {"create", "mkdir", "make", "link", "rename", "write", "sync"}
_BY_POSITION = {"read", "write", "list", "sync"}


class Held(Struct, gc=False):
    """A system call at which a thread is waiting for our answer."""

    id: int
    thread: int
    name: str


class HeldStep(Step):
    __slots__ = ("held",)
    held: Held

    @property
    def detail(self) -> str:
        return f"{self.held.name}({self.subject})"


class FileStep(HeldStep):
    """`paths` are absolute. A call on a descriptor has `via`, the link to it in /proc."""

    __slots__ = ("flags", "paths", "store", "via")

    def __init__(
        self, held: Held, verb: str, store: str, paths: list[str], via: str = "", flags: int = 0
    ) -> None:
        self.held, self.store, self.paths, self.via, self.flags = held, store, paths, via, flags
        self.verb = "create" if flags & os.O_CREAT else verb
        self.subject = " → ".join([within(store, path) for path in paths])

    @property
    def attempt(self) -> Hashable:
        return None if self.verb in _BY_POSITION else (self.verb, self.paths[-1])

    def admits(self, fault: FaultKind) -> bool:
        return fault in ("kill", "EIO") or (fault == "ENOSPC" and self.verb in _NEED_SPACE)

    def footprint(self) -> Footprint:
        """Names are paths. An inode stands for a file's bytes or a folder's entries."""
        if self.verb == "sync":
            return NOTHING
        source, target = self.paths[0], self.paths[-1]
        inode, is_folder = _look_up(self.via or target)
        names = () if self.via else tuple(n for path in self.paths for n in self._lookups(path))
        match self.verb:
            case "read" | "list" | "watch":
                return Footprint((*names, inode))
            case "stat":
                size = () if is_folder else (inode,)
                return Footprint((*names, *size, ("metadata", inode)) if inode else names)
            case "touch":
                return Footprint(names, (("metadata", inode),))
            case "write" | "truncate":
                return Footprint(names, (inode,))
            case "open" | "create" if inode and self.flags & os.O_TRUNC:
                return Footprint(names, (inode,))
            case "create" | "mkdir" | "make" | "link" if not inode:
                return self._relinking(names, [target])
            case "remove" | "rename" if _inode(source):
                emptiness = (inode,) if is_folder else ()
                return self._relinking(names + emptiness, self.paths)
        return Footprint(names)

    def _relinking(self, reads: tuple[Hashable, ...], changed: list[str]) -> Footprint:
        folders = [_inode(os.path.dirname(path)) for path in changed]
        link_counts = [("metadata", inode) for path in self.paths if (inode := _inode(path))]
        return Footprint(reads, tuple(changed), (*folders, *link_counts))

    def _lookups(self, path: str) -> list[str]:
        names = []
        while self.store in path:
            names.append(path)
            path = path.rpartition("/")[0]
        return names


class LockStep(HeldStep):
    """`span` is the first byte and the length of an fcntl lock, and None for flock and close."""

    __slots__ = ("_inode", "span", "via", "waits")

    def __init__(
        self, held: Held, verb: str, name: str, via: str, span: tuple[int, int] | None, waits: bool
    ) -> None:
        self.held, self.verb, self.via, self.span, self.waits = held, verb, via, span, waits
        self.subject = f"{name} @{span[0]}" if span and span != (0, 0) else name
        self._inode = 0

    @property
    def attempt(self) -> Hashable:
        return self.verb, self.subject

    def footprint(self) -> Footprint:
        """Ranges that overlap always share a bucket, and SQLite's single bytes mostly do not."""
        first, length = self.span or (0, 0)
        count = length if 0 < length < _LOCK_BUCKETS else _LOCK_BUCKETS
        inode = self._inode = self._inode or _inode(self.via)
        locks = tuple([(inode, byte % _LOCK_BUCKETS) for byte in range(first, first + count)])
        match self.verb:
            case "lock":
                return Footprint(writes=locks, waits=self.waits)
            case "unlock":
                return Footprint(updates=locks)
            case "share-lock":
                # It may also turn this agent's own exclusive lock into a shared one.
                given_up = locks if b"WRITE" in locks_held(self.via) else ()
                return Footprint(reads=locks, updates=given_up, waits=self.waits)
        return Footprint(reads=locks)

    def can_go(self) -> bool:
        """A lock that we cannot probe is let go, and its agent is then seen to be blocked."""
        if not self.waits:
            return True
        try:
            probe = os.open(self.via, os.O_RDONLY | os.O_NONBLOCK)
        except OSError:
            return True
        try:
            return self._is_free(probe) or bool(locks_held(self.via))
        finally:
            os.close(probe)

    def _is_free(self, probe: int) -> bool:
        shared = self.verb == "share-lock"
        if self.span:
            wanted = FLOCK.pack(fcntl.F_RDLCK if shared else fcntl.F_WRLCK, 0, *self.span, 0)
            return bool(FLOCK.unpack(fcntl.fcntl(probe, F_OFD_GETLK, wanted))[0] == fcntl.F_UNLCK)
        try:
            fcntl.flock(probe, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True


class ServerStep(HeldStep):
    """Only a command's name is shown, because the rest can hold a password."""

    __slots__ = ("_descriptor", "_payload")

    def __init__(self, held: Held, descriptor: int, payload: bytes) -> None:
        self.held, self.verb, self._descriptor, self._payload = held, "ask", descriptor, payload
        is_postgres_password = payload.startswith(b"p\0")
        command = None if is_postgres_password else re.search(rb"\b[A-Z]{3,}\b", payload)
        self.subject = f"the server: {command[0].decode()}" if command else "the server"

    @property
    def attempt(self) -> Hashable:
        return re.sub(rb"[\w.-]*\d[\w.-]*", b"", self._payload)

    def footprint(self) -> Footprint:
        return Footprint(writes=("server",))

    def admits(self, fault: FaultKind) -> bool:
        return fault == "kill" or (fault == "ECONNRESET" and can_borrow())

    def connection(self) -> socket.socket:
        return borrow(self.held.thread, self._descriptor)


def within(store: str, path: str) -> str:
    """A path as seen from the store's folder."""
    _, found, rest = path.partition(store)
    return (rest.lstrip("/") or ".") if found else os.path.basename(path)


def locks_held(via: str) -> bytes:
    """What the kernel says of the locks held through this descriptor: empty if there are none."""
    try:
        info = os.open(via.replace("/fd/", "/fdinfo/"), os.O_RDONLY)
    except OSError:
        return b""
    try:
        return os.read(info, 4096).partition(b"lock:")[2]
    finally:
        os.close(info)


def _inode(path: str) -> int:
    return _look_up(path)[0]


def _look_up(path: str) -> tuple[int, bool]:
    """The inode, which is 0 if there is no such file, and whether it is a folder."""
    try:
        status = os.stat(path, follow_symlinks=path.startswith("/proc/"))
    except OSError:
        return 0, False
    return status.st_ino, stat.S_ISDIR(status.st_mode)
