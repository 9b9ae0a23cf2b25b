"""The three ways to send: a message, the task of a new session, and its final answer."""

from typing import Literal

from msgspec.structs import replace

from mailwright_conformance.limits import HOPS, MESSAGE_BYTES
from mailwright_conformance.model.base import unnamed
from mailwright_conformance.model.moments import Moment
from mailwright_conformance.model.sessions import guards
from mailwright_conformance.model.sessions.lifetime import LANDING_RULES, observe
from mailwright_conformance.model.sessions.state import Letter, Pair, Range, Session, Sessions
from mailwright_conformance.model.values import ANY_TAINT, BOTH, UNKNOWN, Taints, text_refusals
from mailwright_sim import protocol as p
from mailwright_sim.show.events import brief


class _Grounds:
    """The refusals that a send must get and may get, and the rules behind them."""

    def __init__(self, text: str) -> None:
        self.must, self.may, self.rules = text_refusals(text, MESSAGE_BYTES)

    def add(self, refusal: p.Refusal, applies: bool | None, rule: str | None = None) -> None:
        if applies is not False:
            (self.must if applies else self.may).append(refusal)
        if rule:
            self.rules[refusal] = rule

    def add_costs(self, state: Sessions, at: Moment, sender: Session) -> None:
        self.add("hops", guards.is_too_deep(sender))
        self.add("rate", guards.is_out_of_tokens(state, at, sender))
        if "hops.limit" in state.declared:
            self.rules["hops"] = guards.hops_rule(sender, at)
        if "rate.bucket" in state.declared and at.stepped_back:
            self.rules["rate"] = "clock.steps"

    def admit(self, state: Sessions, at: Moment) -> bool:
        return state.admits(at, self.must, self.may, self.rules)


def send_message(
    state: Sessions, at: Moment, request: p.SendMessage, result: p.Landed | None
) -> None:
    source, target = request.session, request.target
    grounds, ends = _Grounds(request.text), frozenset((source, target))
    reachable = source != target and state.is_reachable(source) and state.is_reachable(target)
    grounds.add("unreachable", not reachable)
    if source not in state.sessions or target not in state.sessions:
        grounds.admit(state, at)
        return
    sender = state.sessions[source]
    grounds.add("terminal", state.sessions[target].entry.kind == "terminal")
    grounds.add("terminal", None if sender.entry.kind == "terminal" else False)
    grounds.add("duplicate", guards.is_duplicate(state, at, request))
    grounds.add_costs(state, at, sender)
    tripping = _add_breaker(state, at, ends, grounds)
    if not grounds.admit(state, at):
        if tripping is not False and (at.unknown or at.refusal == "cut-off"):
            state.pairs[ends] = Pair(cut=True)
        state.change(source, stirred=at)
        return
    state.pairs.pop(ends, None)
    guards.spend(state, at, source, surely=True)
    if result and result.id in state.letters:
        earlier = state.letters[result.id].sent.began
        state.breach(("dedup.window", "ledger.record"), "a new id", "", earlier)
    letter = _letter(state, at, source, target, request.text, "message")
    id, landing = (result.id, result.landing) if result else (unnamed(at), None)
    _land(state, at, id, letter, landing)


def _add_breaker(
    state: Sessions, at: Moment, ends: frozenset[str], grounds: _Grounds
) -> bool | None:
    """Says whether this send trips the breaker, which one that is refused anyway does not."""
    pair = state.pairs.get(ends, Pair())
    tripping = not pair.cut and guards.trips_breaker(state, at, ends)
    if any(state.rule_behind(code, grounds.rules) in state.declared for code in grounds.must):
        tripping = False
    elif grounds.must:
        tripping = tripping and None
    rule = "breaker.trips" if tripping else guards.pair_rule(state, at, ends)
    if at.refusal == "cut-off" and pair.cut is False and tripping is False and not at.faulted:
        state.breach(rule, f"refused: {grounds.must[0]}" if grounds.must else "no such refusal")
    grounds.add("cut-off", pair.cut, rule)
    grounds.add("cut-off", tripping)
    return tripping


def start_session(
    state: Sessions, at: Moment, request: p.StartSession, result: p.SessionStarted | None
) -> None:
    source, grounds = request.session, _Grounds(request.task)
    if source not in state.sessions:
        grounds.add("unreachable", True)
        grounds.admit(state, at)
        return
    starter = state.sessions[source]
    grounds.add("unreachable", starter.entry.kind == "internal")
    grounds.add("unreachable", False if starter.connected else None)
    grounds.add("terminal", None if starter.entry.kind == "terminal" else False)
    grounds.add_costs(state, at, starter)
    if not at.refusal:
        grounds.rules["hops"] = "hops.start"
        if "rate.bucket" in state.declared:
            grounds.rules["rate"] = "hops.start"
    if not request.reports_taint and starter.taint.most == BOTH:
        grounds.add("interlock", starter.taint.least == BOTH or None)
    if not grounds.admit(state, at):
        return
    key = result.key if result else unnamed(at)
    if key in state.sessions:
        state.breach("start.session", "a key that no session has")
    counts = "hops.start" in state.declared
    guards.spend(state, at, source, surely=counts)
    state.change(source, connected=True)
    entry = p.Register(key, "", request.agent, starter.entry.workspace)
    child = Session(entry, None, registered=False, connected=True, phase="starting", starter=source)
    if not request.reports_taint:
        child = replace(child, reports_taint=False, taint=ANY_TAINT)
    state.sessions[key] = child
    task = _letter(state, at, source, key, request.task, "task")
    hop = task.hop if counts else Range(0, task.hop.most)
    _post(state, at, unnamed(at), replace(task, hop=hop, hop_rule="hops.start"), "started")


def reply(state: Sessions, at: Moment, request: p.Finish) -> None:
    child = state.sessions[request.session]
    if child.starter is None:
        return
    letter = _letter(state, at, request.session, child.starter, request.answer, "reply")
    letter = replace(letter, expires=False)
    guards.spend(state, at, request.session, surely=False)
    target = state.sessions.get(child.starter)
    both = state.is_reachable(child.starter) and child.connected
    if target is None or not both or target.entry.kind == "terminal":
        state.letters[unnamed(at)] = replace(letter, progress="unsure")
    elif _is_past_the_hop_limit(state, letter):
        _post(state, at, unnamed(at), replace(letter, quiet=True), "held")
    else:
        _land(state, at, unnamed(at), letter, None)


def _is_past_the_hop_limit(state: Sessions, letter: Letter) -> bool:
    if "hops.limit" in state.declared and not letter.hop.least <= HOPS < letter.hop.most:
        return letter.hop.least > HOPS
    return state.either()


def output_taint(state: Sessions, session: Session) -> Taints:
    if "taint.sessions" not in state.declared:
        return ANY_TAINT
    return session.taint if session.reports_taint else UNKNOWN


def _letter(
    state: Sessions,
    at: Moment,
    source: str,
    target: str,
    text: str,
    kind: Literal["message", "task", "reply"],
) -> Letter:
    sender = state.sessions[source]
    disclaimer: bool | None = True
    if target in sender.mentioned:
        disclaimer = False if sender.phase in ("running", "asking") and not sender.dying else None
    hop = Range(sender.depth.least + 1, sender.depth.most + 1)
    taint = output_taint(state, sender)
    return Letter(
        source, target, text, kind, at, at, "held", "held", hop, sender.depth_rule, taint,
        disclaimer, expires=None,
    )  # fmt: skip


def _land(state: Sessions, at: Moment, id: str, letter: Letter, landing: p.Landing | None) -> None:
    """Without the reply's `landing`, each that conforms is tried."""
    target = observe(state, at, letter.target)
    allowed = _landings(state, letter.target, target)
    if landing is None:
        landing = next((each for each in allowed[:-1] if not state.either()), allowed[-1])
    elif landing not in allowed:
        second = landing == "started" and target.phase == "starting"
        rule = "land.idle" if second else LANDING_RULES[allowed[0]]
        rivals = [m.sent.began for _, m in state.mail_for(letter.target, ["started"])]
        how = target.phase if target.host else "without a live process"
        expected = f"landing={allowed[0]!r}, as {brief(letter.target)} is {how}"
        state.breach(rule, expected, f"landing={landing!r}", *rivals)
    if landing == "held" and letter.expires is None and "expiry.held" in state.declared:
        letter = replace(letter, expires=letter.kind == "message" or None)
    elif landing != "held":
        letter = replace(letter, expires=False)
    if landing == "started":
        state.change(letter.target, phase="starting")
        for other_id, other in state.mail_for(letter.target, ["held"]):
            state.move(other_id, other.changed, "held", expires=other.expires and None)
    _post(state, at, id, letter, landing)


def _landings(state: Sessions, key: str, target: Session) -> list[p.Landing]:
    """Behind mail that is held, a message may be held too, to keep the order."""
    if not target.registered:
        return ["held", "mid-turn"]
    if target.host is None or target.phase == "asking":
        return ["held"]
    if target.phase != "idle" and not target.entry.mid_turn_input:
        return ["held"]
    first: p.Landing = "started" if target.phase == "idle" else "mid-turn"
    return [first, "held"] if state.mail_for(key, ["held", "unsure"]) else [first]


def _post(state: Sessions, at: Moment, id: str, letter: Letter, landing: p.Landing) -> None:
    state.letters[id] = replace(letter, landing=landing, progress=landing)
    state.change(letter.sender, active=at, stirred=at)
    state.change(letter.target, stirred=at)
