"""How long a call may wait for a lock, a server or a reader. Nothing waits for ever."""

import contextlib
import math
import os
import time
from collections.abc import Iterator
from contextvars import ContextVar

from mailwright._common.errors import ConfigError

VARIABLE = "MAILWRIGHT_TIMEOUT_SECONDS"
DEFAULT_SECONDS = 10.0
GRACE_SECONDS = 1.0
"""What a wait gets even when its caller is out of time, so as not to take busy for stalled."""

_LONGEST_SECONDS = 86_400
_FIRST_PAUSE_SECONDS = 0.000_05
_LONGEST_PAUSE_SECONDS = 0.002

_callers_deadline = ContextVar("deadline", default=math.inf)


def seconds() -> float:
    """How long a wait that begins now may last."""
    left_seconds = _callers_deadline.get() - time.monotonic()
    return min(_configured_seconds(), max(left_seconds, GRACE_SECONDS))


@contextlib.contextmanager
def within(limit_seconds: float) -> Iterator[None]:
    """Have the waits in this block share a deadline, unless they have an earlier one."""
    token = _callers_deadline.set(min(_callers_deadline.get(), time.monotonic() + limit_seconds))
    try:
        yield
    finally:
        _callers_deadline.reset(token)


def attempts() -> Iterator[None]:
    """Yield at once, and then again after each short pause, until the time is up."""
    yield
    end, pause_seconds = time.monotonic() + seconds(), _FIRST_PAUSE_SECONDS
    while time.monotonic() < end:
        time.sleep(pause_seconds)
        pause_seconds = min(2 * pause_seconds, _LONGEST_PAUSE_SECONDS)
        yield


def _configured_seconds() -> float:
    if not (text := os.environ.get(VARIABLE)):
        return DEFAULT_SECONDS
    with contextlib.suppress(ValueError):
        if 0 < float(text) <= _LONGEST_SECONDS:
            return float(text)
    raise ConfigError(
        f"${VARIABLE} must be over 0 and at most {_LONGEST_SECONDS}, not {text!r:.60}"
    )
