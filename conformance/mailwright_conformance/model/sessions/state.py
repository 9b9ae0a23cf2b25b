"""The state of the sessions. An amount that the rules leave open is kept as a range."""

from collections.abc import Hashable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from math import inf
from typing import ClassVar, Literal, NamedTuple, Self

from msgspec import Struct
from msgspec.structs import replace

from mailwright_conformance.limits import BUCKET_TOKENS, TOKEN_MS
from mailwright_conformance.model.base import DeclaredRules, Model, is_unnamed
from mailwright_conformance.model.moments import Moment
from mailwright_conformance.model.values import CLEAN, Taints
from mailwright_sim.protocol import Landing, Profile, Refusal, Register


class Range(NamedTuple):
    least: float
    most: float


ZERO = Range(0, 0)
FULL_BUCKET_MS = BUCKET_TOKENS * TOKEN_MS

Progress = Literal[
    "started", "mid-turn", "held", "handed", "delivered", "expired", "undeliverable", "unsure"
]
WAITING = ("started", "mid-turn", "held")
ENDINGS = ("delivered", "expired", "undeliverable")


class Session(Struct, frozen=True):
    """`phase` is `starting` between a message starting a turn and the host fetching it.

    `fed` says that the depth is this turn's own. The bucket is measured in time to refill.
    `active` is the last sure traffic, and `stirred` the last thing that might count as traffic.
    """

    entry: Register
    host: str | None
    registered: bool = True
    dying: bool = False
    connected: bool = False
    phase: Literal["idle", "starting", "running", "asking"] = "idle"
    depth: Range = ZERO
    depth_rule: str = "hops.limit"
    fed: bool = False
    mentioned: frozenset[str] = frozenset()
    answers: tuple[str, ...] = ()
    bucket_ms: Range = Range(FULL_BUCKET_MS, FULL_BUCKET_MS)
    spent: Moment | None = None
    human: Moment | None = None
    active: Moment | None = None
    stirred: Moment | None = None
    taint: Taints = CLEAN
    starter: str | None = None
    reports_taint: bool = True


class Letter(Struct, frozen=True):
    """An accepted message. None in a flag means that either value conforms.

    It is `unsure` once it may have been lost, ended or offered again, and a `quiet` one starts no
    turn. `changed` is the call that last moved it on.
    """

    sender: str
    target: str
    text: str
    kind: Literal["message", "task", "reply"]
    sent: Moment
    changed: Moment
    landing: Landing
    progress: Progress
    hop: Range
    hop_rule: str
    taint: Taints
    disclaimer: bool | None
    expires: bool | None
    quiet: bool = False
    holder: str | None = None
    failures: int = 0
    told: bool | None = False


class Pair(Struct, frozen=True):
    cut: bool | None = False
    just_reset: bool = False


class Wait(NamedTuple):
    target: str
    turns: int
    since: Moment


@dataclass(frozen=True, slots=True)
class Terms:
    """What holds for the whole history.

    `shown` has the ids that any turn returned, `noticed` those that any notice named, and `ended`
    those that any ledger gave an ending. By sender, `refused` has the refusals that the ledger must
    know, and `dubious` those that it may.
    """

    profile: Profile
    acknowledges: bool
    shown: Set[str]
    noticed: Set[str]
    ended: Set[str | None]
    refused: Mapping[str, Sequence[Moment]]
    dubious: Mapping[str, Sequence[Moment]]


class Sessions(Model):
    __slots__ = ("deleted", "letters", "pairs", "sessions", "terms", "waits")
    REFUSAL_RULES: ClassVar[Mapping[Refusal, str]] = {
        "bad-text": "cap.message",
        "too-large": "cap.message",
        "interlock": "taint.sessions",
    }

    def __init__(self, declared: DeclaredRules, terms: Terms) -> None:
        self.declared, self.terms = declared, terms
        self.sessions: dict[str, Session] = {}
        self.letters: dict[str, Letter] = {}
        self.pairs: dict[frozenset[str], Pair] = {}
        self.waits: dict[tuple[str, str], Wait] = {}
        self.deleted: frozenset[str] = frozenset()

    def copy(self) -> Self:
        twin = type(self)(self.declared, self.terms)
        twin.sessions, twin.letters = self.sessions.copy(), self.letters.copy()
        twin.pairs, twin.waits, twin.deleted = self.pairs.copy(), self.waits.copy(), self.deleted
        return twin

    def key(self) -> Hashable:
        tables = self.sessions, self.letters, self.pairs, self.waits
        return self.deleted, *(frozenset(table.items()) for table in tables)

    def change(self, key: str, **fields: object) -> Session:
        session = self.sessions[key] = replace(self.sessions[key], **fields)
        return session

    def move(self, id: str, at: Moment, progress: Progress, **fields: object) -> None:
        self.letters[id] = replace(self.letters[id], progress=progress, changed=at, **fields)

    def mail_for(self, key: str, progresses: Sequence[str] = WAITING) -> list[tuple[str, Letter]]:
        return [
            (i, m) for i, m in self.letters.items() if m.target == key and m.progress in progresses
        ]

    def identify(
        self, id: str, sender: str, target: str | None = None, text: str | None = None
    ) -> Letter | None:
        """The message with this id. A new id is given to one that fits and has had none."""
        if id not in self.letters:
            fitting = [*self._unnamed(sender, target)]
            exact = [key for key in fitting if text is None or self.letters[key].text == text]
            loose = [key for key in fitting if self.letters[key].kind == "reply"]
            if keys := exact or loose:
                key = next((key for key in keys[:-1] if not self.either()), keys[-1])
                self.letters[id] = self.letters.pop(key)
        return self.letters.get(id)

    def _unnamed(self, sender: str, target: str | None) -> Iterator[str]:
        for id, letter in self.letters.items():
            fits = target in (None, letter.target) or is_unnamed(letter.target)
            if fits and is_unnamed(id) and letter.sender == sender:
                yield id

    def elapsed_ms(self, since: Moment | None, at: Moment) -> Range:
        """The time between two calls. It is a range if they overlap or the clock has stepped back.

        A backend may then go by the highest time that it has seen, or turn its stamps back.
        """
        if since is None:
            return Range(inf, inf)
        if not self.terms.profile.clock or (at.stepped_back and "clock.steps" not in self.declared):
            return Range(0, inf)
        most = max(0, at.travel_after_ms - since.travel_before_ms)
        return Range(max(0, at.now_ms - since.highest_ms), most)

    def is_within(self, span_ms: int, since: Moment | None, at: Moment) -> bool | None:
        """Whether less than this time has passed, or None if that is open."""
        least, most = self.elapsed_ms(since, at)
        if least >= span_ms:
            return False
        ahead = at.stepped_back and since is not None and at.now_ms < since.highest_ms
        return True if most < span_ms and not ahead else None

    def is_reachable(self, key: str) -> bool:
        session = self.sessions.get(key)
        return session is not None and session.connected and session.entry.kind != "internal"
