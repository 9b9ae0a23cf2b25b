"""Watches a folder for new files: with inotify on Linux, and kqueue on macOS.

A *bell* is a folder that exists only to be watched. To `ring` it is to write an empty file there.
"""

import contextlib
import errno
import os
import select
import sys
import time
from pathlib import Path

from mailwright._common.system import disk
from mailwright._common.system.fork import Descriptor


def ring(folder: disk.AnyPath) -> None:
    """Wake the watchers of a folder. If the folder is missing, it has none."""
    with contextlib.suppress(FileNotFoundError):
        os.close(disk.open_private(f"{folder}/.ring", os.O_WRONLY))
        if sys.platform == "darwin":
            disk.discard(f"{folder}/.ring")  # kqueue hears only of names that come and go.


if sys.platform == "darwin":

    class FolderWatch:
        is_reusable = True

        def __init__(self, folder: Path) -> None:
            self._queue = select.kqueue()
            self._folder = Descriptor(lambda: os.open(folder, os.O_RDONLY))
            flags = select.KQ_EV_ADD | select.KQ_EV_CLEAR
            event = select.kevent(self._folder, select.KQ_FILTER_VNODE, flags, select.KQ_NOTE_WRITE)
            self._queue.control([event], 0)

        def fileno(self) -> int:
            return self._queue.fileno()

        def clear(self) -> bool:
            self._queue.control(None, 1, 0)
            return True

        def close(self) -> None:
            self._folder.close()
            self._queue.close()

else:
    import ctypes

    _IN_CLOSE_WRITE = 0x08
    _IN_MOVED_TO = 0x80
    _FLAGS = os.O_NONBLOCK | os.O_CLOEXEC
    _TICK_NS = 100_000_000
    _libc = ctypes.CDLL(None, use_errno=True)
    _spare: dict[str, Descriptor] = {}
    """Linux takes some 10 ms to close an inotify instance, so one is kept for the next watch."""

    def _checked(result: int) -> int:
        if result >= 0:
            return result
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))

    def _inotify(folder: Path) -> tuple[Descriptor, int]:
        """An instance, and the number of its watch on the folder."""
        events = _spare.pop("inotify", None)
        if not events or events.closed:  # A fork closes it.
            events = Descriptor(lambda: _checked(_libc.inotify_init1(_FLAGS)))
        mask = _IN_CLOSE_WRITE | _IN_MOVED_TO
        try:
            return events, _checked(_libc.inotify_add_watch(events.fileno(), bytes(folder), mask))
        except OSError:
            events.close()
            raise

    def _ticker() -> Descriptor:
        """A descriptor that becomes readable ten times a second, to poll when inotify runs out."""
        ticks = Descriptor(lambda: _checked(_libc.timerfd_create(time.CLOCK_MONOTONIC, _FLAGS)))
        interval_and_first = (ctypes.c_long * 4)(0, _TICK_NS, 0, _TICK_NS)
        _checked(_libc.timerfd_settime(ticks.fileno(), 0, interval_and_first, None))
        return ticks

    def _changed_ns(path: str) -> int:
        with contextlib.suppress(OSError):
            return os.lstat(path).st_ctime_ns
        return 0

    class FolderWatch:
        is_reusable = True

        def __init__(self, folder: Path) -> None:
            self._polled: tuple[str, ...] = ()
            self._is_closed = False
            self._stamps: list[object] = [None, None]
            """The last two readings of the times of what is polled."""
            try:
                self._events, self._number = _inotify(folder)
            except OSError as error:
                if error.errno not in (errno.EMFILE, errno.ENOSPC):
                    raise
                self._events = _ticker()  # The user's share of inotify, often 128, is used up.
                self._polled = str(folder), f"{folder}/.ring"

        def fileno(self) -> int:
            return self._events.fileno()

        def clear(self) -> bool:
            """Whether anything may have changed. Times are coarse, so a poll says so twice."""
            with contextlib.suppress(BlockingIOError):
                while os.read(self.fileno(), 65_536):
                    pass
            stamps = [_changed_ns(path) for path in self._polled]
            before_last, self._stamps = self._stamps[0], [self._stamps[1], stamps]
            return not stamps or stamps != before_last

        def close(self) -> None:
            was_closed, self._is_closed = self._is_closed, True
            if not (was_closed or self._leave_as_spare()):
                self._events.close()

        def _leave_as_spare(self) -> bool:
            if self._polled or self._events.closed:
                return False
            _libc.inotify_rm_watch(self.fileno(), self._number)
            return _spare.setdefault("inotify", self._events) is self._events
