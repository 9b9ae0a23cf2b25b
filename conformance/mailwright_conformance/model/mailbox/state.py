"""The state of the mailboxes.

A killed call or a lease can leave it open what became of a message. Rather than branch, each
message keeps the set of its possible fates, and every reply that mentions it narrows that set.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Set
from dataclasses import dataclass
from math import inf
from typing import ClassVar, NamedTuple, Self

from msgspec import Struct
from msgspec.structs import replace

from mailwright_conformance.limits import FAILED_HANDOVERS, MINUTE_MS
from mailwright_conformance.model.base import DeclaredRules, Model, Rules, Undefined, is_unnamed
from mailwright_conformance.model.moments import Moment
from mailwright_conformance.model.values import CLEAN, Taints
from mailwright_sim.protocol import Profile, Refusal, StartRun


class Fate(NamedTuple):
    """`status` is one of the protocol's, or `gone`. A dead process's claim has no `holder`."""

    status: str
    failures: int = 0
    retried: bool = False
    holder: str | None = None
    run: str | None = None
    lease_ends_ms: float = inf


PENDING, SET_ASIDE, GONE = Fate("pending"), Fate("set-aside"), Fate("gone")
DELIVERED, DISMISSED = Fate("delivered"), Fate("dismissed")
FRESH = frozenset({PENDING})
UNFINISHED = ("pending", "claimed", "set-aside")
FINISHED = ("delivered", "dismissed")


class Mail(Struct, frozen=True):
    """`changed` is the call that last moved it on. `suspect` is the rule to name if it is lost."""

    sender: str
    body: str
    reply_to: str | None
    sent: Moment
    taint: Taints
    taint_rule: str
    changed: int
    fates: frozenset[Fate] = FRESH
    suspect: str | None = None


class Run(Struct, frozen=True):
    """`start` is without its allowlist. `live` is None where the roster may show it or not."""

    agent: str
    start: StartRun
    has_tool: bool
    live: bool | None
    started_on: bool
    planning: bool | None = False
    taint: Taints = CLEAN
    dead: bool = False


@dataclass(frozen=True, slots=True)
class Terms:
    """What holds for the whole history.

    `shown` has the ids that any claim returned, and `lost` those that not even a drain turned up.
    """

    profile: Profile
    pending_cap: int | None
    max_body_bytes: int | None
    keep: int | None
    confirms: bool
    shown: Set[str]
    lost: Set[str]


class Mailboxes(Model):
    __slots__ = ("boxes", "runs", "switched_off", "terms", "unreadable")
    REFUSAL_RULES: ClassVar[Mapping[Refusal, str]] = {
        "bad-text": "cap.body",
        "too-large": "cap.body",
        "interlock": "taint.interlock",
    }

    def __init__(self, declared: DeclaredRules, terms: Terms) -> None:
        self.declared, self.terms = declared, terms
        self.boxes: dict[str, dict[str, Mail]] = {}
        self.runs: dict[str, Run] = {}
        self.switched_off: frozenset[str] = frozenset()
        self.unreadable = 0

    def copy(self) -> Self:
        twin = type(self)(self.declared, self.terms)
        twin.boxes = {recipient: box.copy() for recipient, box in self.boxes.items()}
        twin.runs, twin.switched_off = self.runs.copy(), self.switched_off
        twin.unreadable = self.unreadable
        return twin

    def key(self) -> Hashable:
        mail = frozenset((to, *item) for to, box in self.boxes.items() for item in box.items())
        return mail, frozenset(self.runs.items()), self.switched_off, self.unreadable

    def box(self, recipient: str) -> dict[str, Mail]:
        return self.boxes.setdefault(recipient, {})

    def run(self, name: str, at: Moment) -> Run:
        run = self.runs.get(name)
        if run is None or run.dead or run.agent != at.agent:
            raise Undefined(f"{at.agent} has no run {name!r}")
        return run

    def is_off(self, at: Moment) -> bool:
        """The harness switches each process on, unless the history shows it opening the store."""
        return at.agent in self.switched_off

    def identify(self, recipient: str, id: str, body: str) -> str | None:
        """The key of the message with this id, which may be one whose send got no answer."""
        box = self.box(recipient)
        if id in box:
            return id
        return next((k for k, mail in box.items() if is_unnamed(k) and mail.body == body), None)

    def fates(self, mail: Mail, at: Moment) -> frozenset[Fate]:
        """Its fates, with those that follow if a lease has run out by now."""
        if self.terms.profile.handover != "lease":
            return mail.fates
        lapsed = (fate for fate in mail.fates if fate.lease_ends_ms <= at.highest_ms)
        return mail.fates.union(*map(self.failed, lapsed))

    def may_be(self, mail: Mail, at: Moment, statuses: Collection[str]) -> bool:
        return any(fate.status in statuses for fate in self.fates(mail, at))

    def must_be(self, mail: Mail, at: Moment, statuses: Collection[str]) -> bool:
        return all(fate.status in statuses for fate in self.fates(mail, at))

    def failed(self, claim: Fate) -> set[Fate]:
        """What becomes of a claim whose handover fails."""
        again = Fate("pending", claim.failures + 1, claim.retried)
        if "crash.handover" not in self.declared:
            return {Fate("pending", 1), SET_ASIDE, GONE}
        return {again if again.failures < FAILED_HANDOVERS else SET_ASIDE}

    def move(self, recipient: str, id: str, at: Moment, fates: Iterable[Fate]) -> None:
        box = self.boxes[recipient]
        box[id] = replace(box[id], fates=frozenset(fates), changed=at.began)

    def move_all(
        self, at: Moment, outcomes: Callable[[Fate], Set[Fate]], recipient: str | None = None
    ) -> None:
        """Replace each fate of each message, or of one recipient's, with its outcomes."""
        for to in self.boxes if recipient is None else [recipient]:
            for id, mail in self.box(to).items():
                before = self.fates(mail, at)
                after = {outcome for fate in before for outcome in outcomes(fate)}
                if after != before:
                    self.move(to, id, at, after)

    def loss_rules(self, recipient: str, mail: Mail, at: Moment) -> Rules:
        """Who answers for an acknowledged message that is not where it should be."""
        if mail.suspect:
            return mail.suspect
        if at.fault_rule in ("fault.honest", "store.poison"):
            return at.fault_rule
        waited = at.deaths > mail.sent.deaths or at.highest_ms - mail.sent.now_ms >= MINUTE_MS
        if waited and "delivery.waits" in self.declared.excused:
            return "delivery.waits"
        if any(fate.failures or fate.retried or fate.status == "claimed" for fate in mail.fates):
            return "crash.handover"
        if at.fault_rule:
            return at.fault_rule
        if waited:
            return "delivery.waits"
        if self.terms.keep is not None and len(self.box(recipient)) > self.terms.keep:
            return "cap.keep", "delivery.once"
        return "delivery.once", "delivery.waits"


def tell_fates(fates: Iterable[Fate]) -> str:
    return " or ".join(sorted({fate.status for fate in fates}))
