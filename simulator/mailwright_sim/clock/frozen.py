"""Freezes the clock of a Python backend, from inside its process."""

from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

import freezegun
from freezegun import api

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class FrozenClock:
    """freezegun, for the whole process."""

    def __init__(self) -> None:
        # By default freezegun gives real time to modules named queue..., threading... and gi...
        freezegun.configure(default_ignore_list=[])
        self._freezer = freezegun.freeze_time(_EPOCH, real_asyncio=True)
        self._time: Any = None
        _respect_the_time_zone()

    def freeze(self) -> None:
        self._time = self._time or self._freezer.start()

    def thaw(self) -> None:
        self._freezer.stop()
        self._time = None

    def move_to(self, now_ms: int) -> None:
        self._time.move_to(_EPOCH + timedelta(milliseconds=now_ms))


def _respect_the_time_zone() -> None:
    """freezegun takes local time for UTC, which would hide a backend's use of it."""
    real = api.real_datetime

    def from_timestamp(_: type, timestamp: float, tz: tzinfo | None = None) -> datetime:
        return api.datetime_to_fakedatetime(real.fromtimestamp(timestamp, tz))

    def now(cls: type, tz: tzinfo | None = None) -> datetime:
        frozen = (
            api.get_current_time().replace(tzinfo=UTC) if api.freeze_factories else real.now(UTC)
        )
        return from_timestamp(cls, real.timestamp(frozen), tz)

    patches: dict[tuple[type, str], object] = {
        (api.FakeDatetime, "fromtimestamp"): classmethod(from_timestamp),
        (api.FakeDatetime, "now"): classmethod(now),
        (api.FakeDatetime, "timestamp"): real.timestamp,
        (api.FakeDate, "today"): classmethod(lambda cls: now(cls).date()),
    }
    for (owner, name), patch in patches.items():
        setattr(owner, name, patch)
