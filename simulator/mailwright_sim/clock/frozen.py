"""Freezes the clock of a Python backend, from inside its process."""

from datetime import UTC, datetime, timedelta
from typing import Any

import freezegun

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class FrozenClock:
    """freezegun, for the whole process."""

    def __init__(self) -> None:
        # By default freezegun gives real time to modules named queue..., threading... and gi...
        freezegun.configure(default_ignore_list=[])
        self._freezer = freezegun.freeze_time(_EPOCH, real_asyncio=True)
        self._time: Any = None

    def freeze(self) -> None:
        self._time = self._time or self._freezer.start()

    def thaw(self) -> None:
        self._freezer.stop()
        self._time = None

    def move_to(self, now_ms: int) -> None:
        self._time.move_to(_EPOCH + timedelta(milliseconds=now_ms))
