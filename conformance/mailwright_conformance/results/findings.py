"""What one check found."""

from typing import Literal

from msgspec import Struct

Status = Literal["pass", "fail", "inconclusive", "skipped", "inapplicable"]


class Inapplicable(Exception):
    """The check needs something that this backend does not have. The text says what."""


class Failure(Struct):
    """A broken rule. `replay` and `page` are a replay file's text and its HTML view."""

    rule: str
    expected: str
    actual: str
    story: str
    replay: str | None = None
    page: str | None = None
    known: bool = False


class Effort(Struct):
    """How hard a check looked. `schedules` are counted by level of control, `reached` by limit."""

    requests: int = 0
    schedules: dict[str, int] = {}
    workloads: int = 0
    exhausted: bool = False
    reached: dict[str, int] = {}


class Outcome(Struct):
    """`skipped` is for want of stepping, `inapplicable` for want of something in the backend.

    `stale` has the baseline's entries for this check that did not fail.
    """

    status: Status
    reason: str = ""
    failures: list[Failure] = []
    effort: Effort | None = None
    stale: list[str] = []
