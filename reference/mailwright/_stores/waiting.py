"""Blocks until a store reports a change.

A wait starts watching, then checks, then sleeps. In that order, no change can be missed.
"""

import contextlib
import math
import time
from collections.abc import Callable, Iterator

from mailwright._common.system import fork
from mailwright._stores.interface.store import Store, Watch

MAX_SPARE_WATCHES = 8

Check = Callable[[], float]
"""Returns 0 when the wait is over, and otherwise the longest sleep before the next check."""


class Waiter:
    """Waits on a store's channels. It reuses watches, as closing one is slower than a wake-up."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._spare: dict[str, Watch] = {}
        fork.reset_in_children(self)

    def wait(self, channel: str, check: Check, timeout_seconds: float | None) -> bool:
        """Call `check` at each change until it returns 0. False if the time ran out first."""
        import selectors

        deadline = _deadline(timeout_seconds)
        with self._watching(channel) as watch, selectors.DefaultSelector() as selector:
            selector.register(watch.fileno(), selectors.EVENT_READ)
            while True:
                watch.clear()
                if not (sleep_seconds := check()):
                    return True
                if (left_seconds := deadline - time.monotonic()) <= 0:
                    return False
                selector.select(min(sleep_seconds, left_seconds))

    async def wait_async(self, channel: str, check: Check, timeout_seconds: float | None) -> bool:
        import asyncio

        deadline = _deadline(timeout_seconds)
        with self._watching(channel) as watch:
            while True:
                watch.clear()
                if not (sleep_seconds := await asyncio.to_thread(check)):
                    return True
                if (left_seconds := deadline - time.monotonic()) <= 0:
                    return False
                await _readable(watch.fileno(), min(sleep_seconds, left_seconds))

    def close(self) -> None:
        while self._spare:
            self._spare.popitem()[1].close()

    def after_fork(self) -> None:
        self._spare = {}

    @contextlib.contextmanager
    def _watching(self, channel: str) -> Iterator[Watch]:
        watch = self._spare.pop(channel, None) or self._store.watch(channel)
        try:
            yield watch
        except BaseException:
            watch.close()
            raise
        full = len(self._spare) >= MAX_SPARE_WATCHES
        if full or self._spare.setdefault(channel, watch) is not watch:
            watch.close()


def _deadline(timeout_seconds: float | None) -> float:
    if timeout_seconds is not None and math.isnan(timeout_seconds):
        raise ValueError("the timeout is not a number")
    return math.inf if timeout_seconds is None else time.monotonic() + timeout_seconds


async def _readable(descriptor: int, timeout_seconds: float) -> None:
    import asyncio

    loop = asyncio.get_running_loop()
    woken = asyncio.Event()
    loop.add_reader(descriptor, woken.set)
    timer = loop.call_later(timeout_seconds, woken.set)
    try:
        await woken.wait()
    finally:
        timer.cancel()
        loop.remove_reader(descriptor)
