"""Keeps a forked child from sharing its parent's locks."""

import os
import threading
import weakref
from collections.abc import Callable
from typing import Protocol, Self


class _ForkAware(Protocol):
    def after_fork(self) -> None: ...


_registered: "weakref.WeakSet[_ForkAware]" = weakref.WeakSet()
_descriptors: set["Descriptor"] = set()
_fork_lock = threading.RLock()


def reset_in_children(owner: _ForkAware) -> None:
    """Have `owner.after_fork()` called in each forked child, for as long as `owner` lives."""
    with _fork_lock:
        _registered.add(owner)


class Descriptor:
    """A file descriptor that is closed in a forked child, where it would keep a flock alive."""

    def __init__(self, opener: Callable[[], int]) -> None:
        with _fork_lock:
            self._number = opener()
            _descriptors.add(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def closed(self) -> bool:
        return self._number < 0

    def fileno(self) -> int:
        return self._number

    def close(self) -> None:
        with _fork_lock:
            number, self._number = self._number, -1
            _descriptors.discard(self)
            if number >= 0:
                try:  # noqa: SIM105 (a context manager would cost more than the call)
                    os.close(number)
                except OSError:
                    pass


def _in_child() -> None:
    _fork_lock.release()
    for descriptor in list(_descriptors):
        descriptor.close()
    for owner in list(_registered):
        owner.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_fork_lock.acquire, after_in_parent=_fork_lock.release, after_in_child=_in_child
    )
