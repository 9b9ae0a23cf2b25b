"""Decides whether a history keeps the rules. docs/model.md says how."""

from collections.abc import Set
from functools import lru_cache, partial

from mailwright_conformance import rules
from mailwright_conformance.model import mailbox, sessions
from mailwright_conformance.model.base import Breach, Undefined
from mailwright_conformance.model.moments import Moment, moments_of
from mailwright_conformance.model.search import OverBudget, Search
from mailwright_sim.history import Call, History, Judge, Verdict
from mailwright_sim.story import tell_outcome

BUDGET_STATES = 100_000

_MODELS = (mailbox, sessions)
_HELD = Verdict("held")
_DERAILING = {
    *rules.matching(["delivery.once", "delivery.waits", "dismiss.unread", "store.poison"]),
    *rules.matching(["reach.switch", "land.idle", "land.running", "land.held", "expiry.held"]),
    *rules.matching(["start.session", "crash.*", "fault.honest", "clock.steps"]),
}
"""After a breach of one of these, the model no longer knows where the mail is."""


def judge(history: History) -> Verdict:
    """Judge by the rules that the history's profile claims."""
    return _judge(_rules_named(tuple(history.profile.claims)), BUDGET_STATES, history)


def judge_by(claimed: Set[str], budget_states: int = BUDGET_STATES) -> Judge:
    """A judge that blames these rules and no others.

    It passes over a breach of any other, or stops there if all that follows could be its doing.
    """
    return partial(_judge_only, frozenset(claimed), budget_states)


def _judge_only(blamed: frozenset[str], budget_states: int, history: History) -> Verdict:
    claimed = blamed | _rules_named(tuple(history.profile.claims))
    verdict = _judge(claimed, budget_states, history)
    while verdict.outcome == "violated" and verdict.rule not in blamed:
        if verdict.rule in _DERAILING:
            return _HELD
        claimed -= {verdict.rule}
        excused, verdict = verdict, _judge(claimed, budget_states, history)
        if (verdict.expected, verdict.culprits) == (excused.expected, excused.culprits):
            return _HELD
    return verdict


@lru_cache(maxsize=16)
def _rules_named(claims: tuple[str, ...]) -> frozenset[str]:
    return frozenset(rules.matching(claims))


def _judge(claimed: Set[str], budget_states: int, history: History) -> Verdict:
    moments = moments_of(history)
    requests = {type(event.request) for event in history.events if isinstance(event, Call)}
    verdict = _HELD
    try:
        for model in _MODELS:
            if requests.isdisjoint(model.OPERATIONS):
                continue
            start, acts = model.prepare(history, moments, claimed)
            if failure := Search(acts, budget_states).run(start):
                return _violation(failure[0], failure[1].at)
    except OverBudget:
        verdict = Verdict("inconclusive", actual=f"the judge gave up at {budget_states:,} states")
    except Undefined as error:
        return Verdict("inconclusive", actual=f"the protocol gives this no meaning: {error}")
    return _needless_error(moments, claimed) or verdict


def _violation(breach: Breach, at: Moment) -> Verdict:
    actual = breach.actual or (tell_outcome(at.event) if isinstance(at.event, Call) else "")
    culprits = tuple(sorted({*breach.culprits, at.began}))
    return Verdict("violated", breach.rule, breach.expected, actual, culprits)


def _needless_error(moments: list[Moment], claimed: Set[str]) -> Verdict | None:
    """The verdict on the first call that ended in `error` though no fault hit it."""
    for at in moments:
        call = at.event
        if not (at.unknown and isinstance(call, Call) and call.error is not None) or at.faulted:
            continue
        expected = f"an answer to `{call.request.op}`, as no fault hit it"
        rule = next((rule for rule in _error_rules(at, moments) if rule in claimed), "")
        outcome = tell_outcome(call)
        if rule:
            return Verdict("violated", rule, expected, outcome, (at.began,))
        return Verdict("inconclusive", "", expected, outcome, (at.began,))
    return None


def _error_rules(at: Moment, moments: list[Moment]) -> list[str]:
    if at.mishap and at.mishap != "crash.send":
        return [at.mishap]
    if at.deaths:
        return ["crash.unblocked"]
    assert isinstance(at.event, Call)
    request = type(at.event.request)
    own = [model.OPERATIONS[request][1] for model in _MODELS if request in model.OPERATIONS]
    opening = not at.alone and not any(other.ended < at.began for other in moments)
    return ["crash.unblocked", *own] if opening else own
