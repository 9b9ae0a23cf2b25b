"""Tells from a held call's arguments whether it touches the store, and how."""

# This runs for every system call of every schedule, where pathlib would cost more than the call.
# ruff: noqa: PTH115, PTH208

import fcntl
import mmap
import os
import struct
from collections.abc import Sequence

from mailwright_sim.stepping import syscalls
from mailwright_sim.stepping.held import (
    FLOCK,
    FileStep,
    Held,
    HeldStep,
    LockStep,
    ServerStep,
    locks_held,
    within,
)
from mailwright_sim.stepping.syscalls import SystemCall

IN_A_SERVER = "steps cannot see inside a server"
IN_MEMORY = "steps cannot see into shared memory"
ELSEWHERE = "the backend changes files outside its store"

_AT_FDCWD = 2**32 - 100
_PAYLOAD_BYTES = 200
_CHANGING = {"write", "truncate", "lock", "mkdir", "make", "link", "rename", "remove"}
_NO_FILES = ("/dev/null", "/dev/pts/", "/dev/tty", "/proc/", "/memfd:")
_PATH_BYTES = (256, 4096)
_RANGE_VERBS = {fcntl.F_RDLCK: "share-lock", fcntl.F_WRLCK: "lock", fcntl.F_UNLCK: "unlock"}
_FLOCK_VERBS = {fcntl.LOCK_SH: "share-lock", fcntl.LOCK_EX: "lock", fcntl.LOCK_UN: "unlock"}


class Decoder:
    """A path is the store's if it has the store's namespace in it, as the store's folder does.

    Raises OSError where an argument is bad or the thread has gone; the kernel can then answer.
    """

    def __init__(self, pid: int) -> None:
        self.store = ""
        self.blind_spots: set[str] = set()
        """What the process has done in this store's life that its steps do not show."""
        self._servers: set[str] = set()
        self._pid = pid
        self._memory = os.open(f"/proc/{pid}/mem", os.O_RDONLY)

    def turn_to(self, store: str) -> None:
        self.store = store
        self.blind_spots = set()

    def close(self) -> None:
        os.close(self._memory)

    def note(self, thread: int, call: SystemCall, args: Sequence[int]) -> None:
        """Remember a `connect` or a mapping, which explain later steps or the lack of them."""
        if call.name == "shmat":
            self.blind_spots.add(IN_MEMORY)
            return
        target = os.readlink(_link(thread, args[call.fd]))
        if call.verb == "connect":
            self._servers.add(target)
        elif (self.store and self.store in target) or _is_shared_and_writable(*args[2:4]):
            self.blind_spots.add(IN_MEMORY)

    def server_descriptors(self) -> list[int]:
        numbers = os.listdir(f"/proc/{self._pid}/fd") if self._servers else []
        return [int(n) for n in numbers if os.readlink(_link(self._pid, int(n))) in self._servers]

    def step(self, held: Held, call: SystemCall, args: Sequence[int]) -> HeldStep | None:
        if not call.paths:
            return self._on_descriptor(held, call, args)
        paths = []
        for folder_at, text_at in call.paths:
            path = self._text(held.thread, args[text_at])
            if not path:
                return self._on_descriptor(held, call, args)
            if not path.startswith("/"):
                folder = _AT_FDCWD if folder_at is None else args[folder_at]
                path = f"{os.readlink(_link(held.thread, folder))}/{path}"
            paths.append(os.path.normpath(path))
        if self.store not in paths[0] and self.store not in paths[-1]:
            self._note_outside(call, paths[-1])
            return None
        return FileStep(held, call.verb, self.store, paths, flags=self._flags(held, call, args))

    def _on_descriptor(self, held: Held, call: SystemCall, args: Sequence[int]) -> HeldStep | None:
        via = _link(held.thread, args[call.fd])
        path = os.readlink(via)
        if self.store not in path:
            if call.verb != "write" or path not in self._servers:
                self._note_outside(call, path)
                return None
            self.blind_spots.add(IN_A_SERVER)
            return ServerStep(held, args[call.fd], self._payload(held, args))
        path = path.removesuffix(" (deleted)")
        if call.verb in ("lock", "close"):
            return self._on_lock(held, within(self.store, path), via, args)
        return FileStep(held, call.verb, self.store, [path], via)

    def _note_outside(self, call: SystemCall, path: str) -> None:
        if call.verb in _CHANGING and path.startswith("/") and not path.startswith(_NO_FILES):
            self.blind_spots.add(ELSEWHERE)

    def _on_lock(self, held: Held, name: str, via: str, args: Sequence[int]) -> LockStep | None:
        if held.name == "close":
            return LockStep(held, "unlock", name, via, None, False) if locks_held(via) else None
        command = args[1] & 0xFF
        if held.name == "flock":
            verb = _FLOCK_VERBS.get(command & ~fcntl.LOCK_NB, "lock")
            waits = verb != "unlock" and not command & fcntl.LOCK_NB
            return LockStep(held, verb, name, via, None, waits)
        kind, whence, first, length, _ = FLOCK.unpack(self._read(held.thread, args[2], FLOCK.size))
        asks = command in (syscalls.F_GETLK, syscalls.F_OFD_GETLK)
        verb = "test-lock" if asks else _RANGE_VERBS.get(kind, "lock")
        waits = verb != "unlock" and command in (syscalls.F_SETLKW, syscalls.F_OFD_SETLKW)
        return LockStep(held, verb, name, via, (0, 0) if whence else (first, length), waits)

    def _flags(self, held: Held, call: SystemCall, args: Sequence[int]) -> int:
        if call.name == "creat":
            return os.O_CREAT | os.O_TRUNC
        if call.name == "openat2":
            return self._word(held.thread, args[2])
        return 0 if call.flags is None else args[call.flags]

    def _payload(self, held: Held, args: Sequence[int]) -> bytes:
        address, size = args[1], args[2]
        if held.name == "sendmsg":
            address = self._word(held.thread, address + 16)
        if held.name in ("sendmsg", "writev"):
            address, size = struct.unpack("QQ", self._read(held.thread, address, 16))
        return self._read(held.thread, address, min(size, _PAYLOAD_BYTES))

    def _text(self, thread: int, address: int) -> str:
        for size in _PATH_BYTES if address else ():
            text, ended, _ = self._read(thread, address, size).partition(b"\0")
            if ended:
                return os.fsdecode(text)
        return ""

    def _word(self, thread: int, address: int) -> int:
        return int.from_bytes(self._read(thread, address, 8), "little")

    def _read(self, thread: int, address: int, size: int) -> bytes:
        if thread == self._pid and (data := os.pread(self._memory, size, address)):
            return data
        # Another thread or process, or the first one after an exec has replaced its memory.
        memory = os.open(f"/proc/{thread}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, address)
        finally:
            if thread == self._pid:
                memory, self._memory = self._memory, memory
            os.close(memory)


def _is_shared_and_writable(protection: int, flags: int) -> bool:
    return bool(protection & mmap.PROT_WRITE and flags & mmap.MAP_SHARED)


def _link(thread: int, descriptor: int) -> str:
    descriptor &= 0xFFFFFFFF
    return f"/proc/{thread}/cwd" if descriptor == _AT_FDCWD else f"/proc/{thread}/fd/{descriptor}"
