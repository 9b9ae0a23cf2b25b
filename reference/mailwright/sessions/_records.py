"""What is stored about sessions, one class for each table. Times are milliseconds since 1970."""

from typing import Any, ClassVar, Literal

from msgspec import Struct

FORMAT = 1

Kind = Literal["normal", "terminal", "internal"]
State = Literal["idle", "running", "asking"]
Landing = Literal["started", "mid-turn", "held"]
Stage = Literal["started", "mid-turn", "held", "claimed", "set-aside"]
Purpose = Literal["message", "task", "answer", "failure"]
Outcome = Literal["delivered", "expired", "undeliverable"]


class Record(Struct, kw_only=True, omit_defaults=True):
    table: ClassVar[str]


class Mail(Struct, kw_only=True, omit_defaults=True):
    """A message's place in its target's inbox. Its text is kept apart, as a `Message`."""

    id: str
    sender: str
    hop: int
    stage: Stage
    expires_ms: int | None = None
    failed_handovers: int = 0


class Notice(Struct, frozen=True):
    """Word to a sender that one of its messages never arrived."""

    id: str
    target: str
    outcome: Literal["expired", "undeliverable"]


class Start(Struct, kw_only=True, omit_defaults=True):
    """What is known of a session that `start_session` made."""

    starter: str
    model: str | None = None
    reasoning: str | None = None
    by_launcher: bool = False
    """A launcher's program runs it, so it takes no mail and has no host that would delete it."""
    finished_ms: int | None = None
    presumed_dead: bool = False
    """Its starter was told that it died. It may only have lost its connection to the store."""


class SessionRecord(Record, kw_only=True):
    table = "sessions"

    key: str
    name: str
    agent: str
    workspace: str
    kind: Kind = "normal"
    mid_turn_input: bool = False
    connected: bool = False
    host: str | None = None
    """The presence of the process that last registered it."""
    state: State = "idle"
    turn: int = 0
    turn_is_fetched: bool = True
    """False from when a message starts a turn until the host learns of it."""
    abandoned_turn: int | None = None
    """The latest turn whose process died before settling it."""
    prompt: str = ""
    depth: int = 0
    depth_is_inherited: bool = True
    mentioned: list[str] = []
    taint: Any = None
    human_ms: int | None = None
    traffic_ms: int = 0
    cut_off: list[str] = []
    inbox: list[Mail] = []
    notices: list[Notice] = []
    start: Start | None = None


class Message(Record, kw_only=True):
    table = "messages"

    sender: str
    sender_name: str
    target: str
    body: str
    taint: Any = None
    purpose: Purpose = "message"
    requested: bool = False
    """A person on the sender's side asked for it."""
    takes_reply: bool = True


class Exchange(Struct, frozen=True):
    prompt: str
    answer: str


class Transcript(Record):
    table = "transcripts"

    turns: list[Exchange] = []


class Bucket(Struct, frozen=True, array_like=True):
    """Tokens, counted as the time that it takes to earn them."""

    credit_ms: int
    at_ms: int


class Sent(Struct, frozen=True, array_like=True):
    target: str
    at_ms: int
    digest: str


class Sender(Record):
    table = "senders"

    bucket: Bucket
    history: list[Sent] = []


class Refusals(Record):
    table = "refusals"

    since_ms: int
    count: int = 0


class Due(Record):
    """When something next falls due for the session or sender of this key."""

    table = "due"

    at_ms: int


class Running(Record):
    """A launcher's session that still owes its starter an answer."""

    table = "running"

    since_ms: int


class Calendar(Record):
    """The one record that every transaction reads, so that upkeep costs nothing until it is due.

    Later formats have to keep these fields as they are, for this release to see `format` and stop.
    """

    table = "calendar"

    format: int
    tidied_day: int | None = None
    next_due_ms: int | None = None
