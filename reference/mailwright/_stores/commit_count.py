"""A count of commits, kept in a file beside the log that holds them.

A log that has lost its end looks like one whose last write was cut short by a crash. This count
tells the two apart. It is written after the log is synced, and is not synced itself. So it may lag
or be missing, but it is ahead of the log only if acknowledged commits are gone.
"""

import contextlib
import os
from pathlib import Path

from mailwright._common.system import disk
from mailwright._common.system.fork import Descriptor

_LINE = b"%20d %20d %20d\n"


class CommitCount:
    """The file has one line twice, so that a damaged one is not believed.

    The line has the count, and any numbers that identify the `folder` and the `counted` file. A
    file that a person has replaced in the same folder, as with a backup, is not held to the count.
    """

    def __init__(self, path: Path, *, folder: int = 0, counted: int = 0) -> None:
        self._file = Descriptor(lambda: disk.open_private(path, os.O_RDWR))
        self._folder, self._counted = folder, counted

    def read(self) -> int:
        """The count, or 0 if there is none to believe."""
        words = os.pread(self._file.fileno(), 2 * len(_LINE % (0, 0, 0)), 0).split()
        if not words or words[:3] != words[3:] or not all(map(bytes.isdigit, words)):
            return 0
        count, folder, counted = map(int, words[:3])
        # Any backup has at least one commit, which an empty file has not.
        was_replaced = folder == self._folder and counted != self._counted
        return min(count, 1) if was_replaced else count

    def write(self, count: int) -> None:
        with contextlib.suppress(OSError):  # The commit stands without it.
            os.pwrite(self._file.fileno(), _LINE % (count, self._folder, self._counted) * 2, 0)

    def close(self) -> None:
        self._file.close()
