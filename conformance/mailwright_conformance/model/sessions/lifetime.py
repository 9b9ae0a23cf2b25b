"""How mail ends other than by delivery, and what the death of a host does to its session."""

from mailwright_conformance.limits import FAILED_HANDOVERS, HOLD_MS
from mailwright_conformance.model.base import Rules
from mailwright_conformance.model.moments import Moment
from mailwright_conformance.model.sessions.state import WAITING, Letter, Session, Sessions
from mailwright_sim.execution.history import Drained
from mailwright_sim.show.events import brief

LANDING_RULES = {"started": "land.idle", "mid-turn": "land.running", "held": "land.held"}


def expire_overdue(state: Sessions, at: Moment, key: str | None = None) -> None:
    """A backend may put expiry off until a call looks at the mail from or to this session."""
    for id, letter in state.letters.items():
        if letter.expires and letter.progress == "held":
            concerned = key is None or key in (letter.sender, letter.target)
            if concerned and state.elapsed_ms(letter.sent, at).least > HOLD_MS:
                state.move(id, at, "expired")


def may_expire(state: Sessions, at: Moment, letter: Letter) -> bool:
    if letter.progress not in WAITING or letter.expires is False:
        return False
    return "expiry.held" not in state.declared or state.elapsed_ms(letter.sent, at).most > HOLD_MS


def may_be_offered_again(state: Sessions, at: Moment, letter: Letter) -> bool:
    profile = state.terms.profile
    if letter.progress != "handed" or profile.handover != "lease":
        return letter.progress == "unsure"
    lapsed = profile.clock and at.highest_ms >= letter.changed.now_ms + (profile.lease_ms or 0)
    return lapsed or letter.holder is None


def rule_of(letter: Letter) -> str:
    """The rule that says when this message is delivered."""
    if letter.failures:
        return "crash.handover"
    return LANDING_RULES[letter.landing] if letter.kind == "message" else "start.session"


def loss_rules(state: Sessions, at: Moment, id: str, letter: Letter) -> Rules:
    if id in state.terms.noticed and letter.kind == "message":
        return "clock.steps" if at.stepped_back else "expiry.held"
    if at.fault_rule == "fault.honest" or (at.fault_rule and not letter.failures):
        return at.fault_rule
    return rule_of(letter)


def cut_off_mail(state: Sessions, at: Moment, key: str) -> None:
    """The session has been disconnected or deleted."""
    expire_overdue(state, at, key)
    sure = "expiry.held" in state.declared
    for id, letter in state.mail_for(key):
        if not sure or may_expire(state, at, letter):
            state.move(id, at, "unsure")
        else:
            state.move(id, at, "undeliverable")


def die(state: Sessions, at: Moment, *_: object) -> None:
    for key, session in state.sessions.items():
        if session.host == at.agent:
            state.change(key, dying=True)


def observe(state: Sessions, at: Moment, key: str) -> Session:
    """The session as another sees it. The death of its host can take a moment to be seen."""
    if state.sessions[key].dying and not state.either():
        bury(state, at, key)
    return state.sessions[key]


def bury(state: Sessions, at: Moment, key: str) -> None:
    session = state.sessions[key]
    if session.phase != "idle" and session.registered:
        session = state.change(key, answers=(*session.answers, ""))
    state.change(key, host=None, dying=False, phase="idle", mentioned=frozenset())
    stall(state, key)
    for id, letter in state.letters.items():
        if letter.target == key and letter.progress in ("started", "mid-turn"):
            state.move(id, at, "held")
        elif letter.target == key and letter.progress == "handed":
            _orphan(state, at, id, letter)
        elif letter.sender == key and letter.told:
            state.move(id, letter.changed, letter.progress, told=None)


def stall(state: Sessions, key: str) -> None:
    """No step is coming, so the mail that waits for one may count as held, and expire."""
    for id, letter in state.mail_for(key, ["mid-turn"]):
        if letter.kind == "message":
            state.move(id, letter.changed, "mid-turn", expires=None)


def _orphan(state: Sessions, at: Moment, id: str, letter: Letter) -> None:
    handover, failures = state.terms.profile.handover, letter.failures + 1
    if handover == "lost" or "crash.handover" not in state.declared or failures >= FAILED_HANDOVERS:
        state.move(id, at, "unsure", failures=failures)
    elif handover == "lease":
        state.move(id, letter.changed, "handed", holder=None)
    else:
        expires = None if letter.kind == "message" else False
        state.move(id, at, "held", failures=failures, expires=expires)


def harm(state: Sessions, at: Moment) -> None:
    """The backend makes no promise about this fault_rule, so any message may be lost to it."""
    for id, letter in state.letters.items():
        if letter.progress in (*WAITING, "handed"):
            state.move(id, at, "unsure")


def drained(state: Sessions, at: Moment, event: Drained) -> None:
    profile = state.terms.profile
    for key in event.sessions:
        for id, letter in state.mail_for(key, (*WAITING, "handed")):
            if letter.progress == "handed":
                lease_ends_ms = letter.changed.now_ms + (profile.lease_ms or 0)
                lost = letter.holder is None and profile.clock and at.now_ms > lease_ends_ms
            else:
                lost = not (letter.quiet or may_expire(state, at, letter))
            if lost and state.sessions[key].host and not state.sessions[key].dying:
                rules = "crash.handover" if letter.progress == "handed" else None
                state.breach(
                    rules or loss_rules(state, at, id, letter),
                    f"{brief(letter.text)} is delivered to {brief(key)}",
                    "it never came",
                    letter.sent.began,
                )
