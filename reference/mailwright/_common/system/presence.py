"""Presence on one machine: a process shows that it is alive by holding a flock on a file.

The kernel drops the lock when the process dies, even while it is still a zombie. The file's name is
the presence's token.
"""

import fcntl
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from mailwright._common.system import disk
from mailwright._common.system.fork import Descriptor

if TYPE_CHECKING:
    from random import Random


class FilePresence:
    """One locked file."""

    def __init__(self, path: Path, lock: Descriptor) -> None:
        self.token = path.name
        self._path = path
        self._lock = lock

    @property
    def closed(self) -> bool:
        return self._lock.closed

    @property
    def ended(self) -> bool:
        """Also true if the file was deleted, since others then take this process for dead."""
        with disk.store_errors("tell whether this process counts as alive"):
            return self.closed or not os.fstat(self._lock.fileno()).st_nlink

    def close(self) -> None:
        if not self.closed:
            disk.discard(self._path)
            self._lock.close()


class Presences:
    """The presence files in one folder. A dead process's file is deleted when it is found."""

    def __init__(self, folder: Path, random: "Random | None") -> None:
        self._folder = folder
        self._random = random

    def create(self) -> FilePresence:
        """Make a presence, after deleting the files of dead processes."""
        with disk.store_errors("record that this process is alive"):
            tokens = disk.list_folder(self._folder)
            if not tokens:
                disk.make_folder(self._folder)
            for token in sorted(tokens):
                self.is_present(token)
            while not (presence := self._try_to_create()):
                pass
            return presence

    def is_present(self, token: str) -> bool:
        if not re.fullmatch("[0-9a-f]{16}", token):
            return False
        path = f"{self._folder}/{token}"
        with disk.store_errors("tell whether a process is alive"):
            try:
                with Descriptor(lambda: os.open(path, os.O_RDONLY)) as probe:
                    fcntl.flock(probe, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    disk.discard(path)
            except BlockingIOError:
                return True
            except FileNotFoundError:
                pass
        return False

    def _try_to_create(self) -> FilePresence | None:
        """None if the name was taken, or the file was deleted before we locked it."""
        path = self._folder / (self._random.randbytes if self._random else os.urandom)(8).hex()
        try:
            lock = Descriptor(lambda: disk.open_private(path, os.O_RDONLY | os.O_EXCL))
        except FileExistsError:
            return None
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            # Before we locked it, another process may have deleted it as a dead one's.
            if os.fstat(lock.fileno()).st_nlink:
                return FilePresence(path, lock)
        except BaseException:
            lock.close()
            raise
        lock.close()
        return None
