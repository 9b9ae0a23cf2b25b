"""The messages and notices that a turn or a step returns."""

from collections.abc import Sequence
from itertools import chain, combinations, product

from mailwright_conformance.limits import MESSAGE_BYTES
from mailwright_conformance.model.base import Rules
from mailwright_conformance.model.moments import Moment
from mailwright_conformance.model.sessions.lifetime import (
    loss_rules,
    may_be_offered_again,
    may_expire,
    rule_of,
)
from mailwright_conformance.model.sessions.state import WAITING, Letter, Range, Sessions
from mailwright_conformance.model.values import is_plain, is_unstorable
from mailwright_sim import protocol as p
from mailwright_sim.show.events import brief


def receive(
    state: Sessions, at: Moment, key: str, result: p.Arrivals | None, due: Sequence[str]
) -> list[Letter]:
    """Hand over what was returned, which has to include each id in `due` unless it expired."""
    if result is None:
        return _receive_unseen(state, at, key, due)
    letters = []
    for envelope in result.messages:
        letter = state.identify(envelope.id, envelope.sender, key, envelope.body)
        if letter is None or letter.target != key:
            rules = at.fault_rule or ("land.envelope", "land.idle")
            state.breach(rules, f"only mail for {brief(key)}", brief(envelope))
            continue
        _check_offered(state, at, letter, envelope)
        _check_envelope(state, at, letter, envelope)
        _hand(state, at, envelope.id, letter)
        letters.append(letter)
    _check_order(state, key, letters)
    for id in due:
        if id in state.letters and state.letters[id].progress in WAITING:
            _note_absence(state, at, id, state.letters[id])
    return letters


def _receive_unseen(state: Sessions, at: Moment, key: str, due: Sequence[str]) -> list[Letter]:
    """A call that failed in a process that lives on may keep its mail or put it back."""
    letters = [state.letters[id] for id in due]
    for id, letter in zip(due, letters, strict=True):
        _hand(state, at, id, letter)
        if at.faulted or may_expire(state, at, letter):
            state.move(id, at, "unsure")
    for id, letter in state.letters.items():
        if letter.sender == key and not letter.told:
            state.move(id, letter.changed, letter.progress, told=None)
    return letters


def _hand(state: Sessions, at: Moment, id: str, letter: Letter) -> None:
    state.move(id, at, "handed" if state.terms.acknowledges else "delivered", holder=at.agent)
    target = state.sessions[letter.target]
    # It surely counts as traffic now, though perhaps only as of its acceptance.
    newer = target.active is None or target.active.began < letter.sent.began
    active = letter.sent if newer else target.active
    state.change(letter.target, taint=target.taint.merged(letter.taint), active=active, stirred=at)


def _check_offered(state: Sessions, at: Moment, letter: Letter, envelope: p.Envelope) -> None:
    if may_be_offered_again(state, at, letter):
        return
    changed = letter.sent.began, letter.changed.began
    if letter.progress not in WAITING:
        rules: Rules = rule_of(letter), "delivery.once"
        if letter.progress in ("expired", "undeliverable"):
            revived = letter.progress == "expired" and at.now_ms < letter.changed.now_ms
            rules = "clock.steps" if revived and at.stepped_back else "expiry.held"
        elif envelope.redelivery:
            rules = "crash.handover", rule_of(letter)
        expected = f"{brief(envelope.id)} is not delivered, being {letter.progress}"
        state.breach(rules, expected, f"{brief(letter.target)} got it", *changed)
    elif envelope.redelivery != bool(letter.failures) and at.fault_rule != "fault.honest":
        expected = f"{brief(envelope.id)} has redelivery={not envelope.redelivery}"
        state.breach("crash.handover", expected, f"redelivery={envelope.redelivery}", *changed)


def _check_envelope(state: Sessions, at: Moment, letter: Letter, envelope: p.Envelope) -> None:
    sent = letter.sent.began
    if letter.kind != "reply" and envelope.body != letter.text and not is_unstorable(letter.text):
        rule = at.fault_rule or ("land.envelope" if is_plain(letter.text) else "text.exact")
        state.breach(rule, f"the body {brief(letter.text)}", brief(envelope.body), sent)
    short = is_plain(letter.text) and len(letter.text) <= MESSAGE_BYTES // 2
    if letter.kind == "reply" and short and letter.text not in envelope.body:
        state.breach(
            "start.session", f"the answer {brief(letter.text)}", brief(envelope.body), sent
        )
    if (envelope.sender, envelope.origin) != (letter.sender, "peer"):
        actual = f"sender={brief(envelope.sender)} origin={brief(envelope.origin)}"
        state.breach("land.envelope", f"sender={brief(letter.sender)} origin='peer'", actual, sent)
    if letter.disclaimer not in (None, envelope.disclaimer):
        actual = f"disclaimer={envelope.disclaimer}"
        state.breach("land.envelope", f"disclaimer={letter.disclaimer}", actual, sent)


def _check_order(state: Sessions, key: str, letters: list[Letter]) -> None:
    """Within this reply, and against the mail that it leaves for a later one."""
    later = [letter for id, letter in state.mail_for(key) if id in state.terms.shown]
    for first, second in chain(combinations(letters, 2), product(letters, later)):
        if (
            second.sent.precedes(first.sent)
            and first.progress in WAITING
            and second.progress in WAITING
        ):
            if first.failures or second.failures or second.quiet:
                continue
            held = first.landing == second.landing == "held" and not first.sent.stepped_back
            state.breach(
                ("land.held", "order.fifo") if held else "order.fifo",
                f"{brief(second.text)} first, which was sent earlier",
                f"{brief(first.text)} came before it",
                first.sent.began,
                second.sent.began,
            )


def _note_absence(state: Sessions, at: Moment, id: str, letter: Letter) -> None:
    if may_expire(state, at, letter):
        state.move(id, at, "expired" if "expiry.held" in state.declared else "unsure")
        return
    expected = f"{brief(letter.text)} is delivered to {brief(letter.target)} now"
    state.breach(loss_rules(state, at, id, letter), expected, "", letter.sent.began)
    state.move(id, at, "unsure")


def deepen(state: Sessions, key: str, letters: list[Letter]) -> None:
    """The first mail of a turn replaces the depth that it took over, and later mail raises it."""
    for letter in letters:
        session = state.sessions[key]
        depth = session.depth if session.fed else Range(0, 0)
        rule = letter.hop_rule if letter.hop.most >= depth.most else session.depth_rule
        depth = Range(max(depth.least, letter.hop.least), max(depth.most, letter.hop.most))
        state.change(key, depth=depth, depth_rule=rule, fed=True)


def check_notices(
    state: Sessions, at: Moment, key: str, result: p.Arrivals, *, complete: bool
) -> None:
    for notice in result.notices:
        letter = state.identify(notice.id, key)
        if letter is None or letter.sender != key:
            state.breach("expiry.held", "notices only of its own messages", brief(notice))
            continue
        if letter.told:
            state.breach("expiry.held", "the sender is told once", brief(notice), letter.sent.began)
        note_ending(state, at, notice.id, notice.outcome)
        state.move(notice.id, at, notice.outcome, told=True)
    if not (complete and state.sessions[key].connected):
        return
    for id, letter in state.letters.items():
        ended = letter.progress in ("expired", "undeliverable")
        if ended and letter.sender == key and letter.told is False and letter.kind != "reply":
            expected = f"a notice that {brief(letter.text)} is {letter.progress}"
            state.breach(at.fault_rule or "expiry.held", expected, "", letter.sent.began)
            state.move(id, at, letter.progress, told=None)


def note_ending(state: Sessions, at: Moment, id: str, outcome: str) -> None:
    """A notice or the ledger says that this message expired or was undeliverable."""
    letter = state.letters[id]
    if outcome == letter.progress or may_be_offered_again(state, at, letter):
        return
    if outcome == "expired" and may_expire(state, at, letter):
        return
    overdue = letter.progress == "expired" and not letter.told
    if outcome == "undeliverable" and overdue and not state.is_reachable(letter.target):
        return  # Both applied by the time that the backend looked.
    rule = "expiry.held" if letter.kind == "message" else "start.session"
    state.breach(
        "clock.steps" if at.stepped_back and outcome == "expired" else rule,
        f"{brief(id)} is {'still waiting' if letter.progress in WAITING else letter.progress}",
        f"it is said to be {outcome}",
        letter.sent.began,
        letter.changed.began,
    )


def acknowledge(state: Sessions, at: Moment, request: p.Acknowledge, result: object) -> None:
    held = [
        id
        for id, letter in state.mail_for(request.session, ["handed", "unsure"])
        if id in request.ids and letter.holder == at.agent
    ]
    lapsed = any(may_be_offered_again(state, at, state.letters[id]) for id in held)
    sure = len(held) == len(request.ids) and not lapsed
    if state.admits(at, may=[] if sure else ["claim-lost", "unreachable"]):
        for id in held:
            if not (at.unknown and state.either()) and request.session in state.sessions:
                state.move(id, at, "delivered")
    else:
        for id in held:
            state.move(id, at, "unsure")
