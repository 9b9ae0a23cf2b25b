"""What happened in a run, and the verdict that a judge gives on it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, Literal

from mailwright_sim.protocol import LimitName, Profile, R, Refusal, Request


@dataclass(slots=True)
class Call(Generic[R]):
    """One request and how it ended: with a `result`, a `refusal` or an `error`.

    With neither of the first two it may or may not have taken effect. `began` and `ended` are
    positions in the run's one order of events, and `ended` is None where no reply came.
    """

    agent: str
    request: Request[R]
    now_ms: int
    began: int
    ended: int | None = None
    result: R | None = None
    refusal: Refusal | None = None
    error: str | None = None


@dataclass(slots=True)
class Death:
    """The harness killed this agent's process. A later call by that agent is a new process's."""

    agent: str
    now_ms: int
    began: int


@dataclass(slots=True)
class Fault:
    """The harness failed one of this agent's system calls, so its open call may end in error."""

    agent: str
    now_ms: int
    began: int
    errno: str


@dataclass(slots=True)
class Drained:
    """Faults had stopped, and the receivers asked for their mail until no more came."""

    now_ms: int
    began: int
    recipients: list[str] = field(default_factory=list)
    sessions: list[str] = field(default_factory=list)


Event = Call[Any] | Death | Fault | Drained


@dataclass(slots=True)
class History:
    """Every event of one store's life, ordered by `began`. `limits` are those that were set."""

    profile: Profile
    limits: dict[LimitName, int]
    events: list[Event] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Verdict:
    """For a violation, `culprits` holds the `began` of the events that show it."""

    outcome: Literal["held", "violated", "inconclusive"]
    rule: str = ""
    expected: str = ""
    actual: str = ""
    culprits: tuple[int, ...] = ()


Judge = Callable[[History], Verdict]
