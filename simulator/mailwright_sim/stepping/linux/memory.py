"""Reads the arguments of a held system call out of its process's memory."""

import os
import struct

_PATH_BYTES = (256, 4096)


class Memory:
    """The memory of one agent. Raises OSError where an address is bad or the thread has gone."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._first_thread = os.open(f"/proc/{pid}/mem", os.O_RDONLY)

    def close(self) -> None:
        os.close(self._first_thread)

    def read(self, thread: int, address: int, size: int) -> bytes:
        if thread == self._pid and (data := os.pread(self._first_thread, size, address)):
            return data
        # Another thread or process, or the first one after an exec has replaced its memory.
        memory = os.open(f"/proc/{thread}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, address)
        finally:
            if thread == self._pid:
                memory, self._first_thread = self._first_thread, memory
            os.close(memory)

    def words(self, thread: int, address: int, count: int) -> tuple[int, ...]:
        return struct.unpack(f"{count}Q", self.read(thread, address, 8 * count))

    def path(self, thread: int, address: int) -> str:
        for size in _PATH_BYTES if address else ():
            text, ended, _ = self.read(thread, address, size).partition(b"\0")
            if ended:
                return os.fsdecode(text)
        return ""

    def write_word(self, thread: int, address: int, word: int) -> None:
        memory = os.open(f"/proc/{thread}/mem", os.O_WRONLY)
        try:
            os.pwrite(memory, struct.pack("Q", word), address)
        finally:
            os.close(memory)
