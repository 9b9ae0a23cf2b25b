"""What the session API returns."""

from typing import Literal

from msgspec import Struct

from mailwright._common.taints import Taint
from mailwright.sessions._records import Kind, Landing, Notice, Purpose, State

WaitEnd = Literal["settled", "died", "timeout"]


class Envelope(Struct, frozen=True, kw_only=True):
    """A message as it is delivered. Show the model `text`, and never as the user's words."""

    id: str
    sender: str
    body: str
    text: str
    purpose: Purpose
    taint: Taint
    disclaimer: bool
    redelivery: bool
    origin: Literal["peer"] = "peer"


class Mention(Struct, frozen=True, kw_only=True):
    """What a mention stands for. `text` is its one line for the model, or for the person."""

    name: str
    status: Literal["found", "unknown", "ambiguous", "renamed", "deleted"]
    text: str
    key: str | None = None
    agent: str | None = None
    running: bool | None = None


class Arrivals(Struct, frozen=True, kw_only=True):
    """Acknowledge `ids` once the model has been given `text`."""

    messages: list[Envelope]
    notices: list[Notice]
    text: str

    @property
    def ids(self) -> list[str]:
        return [message.id for message in self.messages]


class Turn(Arrivals, frozen=True, kw_only=True):
    """`text` has the mentions' lines too. It goes beside a person's prompt, not in it."""

    tools: bool
    mentions: list[Mention]


class SessionInfo(Struct, frozen=True, kw_only=True):
    """`mention` is what a composer writes for this session. `waiting` counts undelivered mail."""

    key: str
    name: str
    agent: str
    model: str | None
    reasoning: str | None
    workspace: str
    kind: Kind
    state: State
    live: bool
    connected: bool
    writable: bool
    mention: str
    waiting: int
    set_aside: list[str]
    cut_off: list[str]


class Landed(Struct, frozen=True):
    id: str
    landing: Landing


class Reading(Struct, frozen=True, kw_only=True):
    """`ended` says how the wait ended, if there was one."""

    summary: str
    running: bool
    taint: Taint
    ended: WaitEnd | None


class Waiting(Struct, frozen=True):
    """A wait for one turn of a session to settle."""

    target: str
    turn: int
    since_ms: int
