"""Decides whether a history keeps the rules. docs/internals/model.md says how."""

from collections.abc import Set
from functools import lru_cache, partial

from mailwright_conformance import rules
from mailwright_conformance.model import mailbox, sessions
from mailwright_conformance.model.base import Breach, DeclaredRules, Rules, Undefined
from mailwright_conformance.model.linearizability import LinearizationSearch, OverBudget
from mailwright_conformance.model.moments import Moment, moments_of
from mailwright_sim.execution.history import Call, History, Judge, Verdict
from mailwright_sim.show.events import tell_outcome

BUDGET_STATES = 100_000

_MODELS = (mailbox, sessions)
_HELD = Verdict("held")


def judge_by(selected: Set[str], budget_states: int = BUDGET_STATES) -> Judge:
    """A judge that blames only rules that are both selected and claimed.

    It relies on the backend's other claims until one proves false, and then starts again without.
    """
    return partial(_judge_selected, frozenset(selected), budget_states)


def _judge_selected(selected: frozenset[str], budget_states: int, history: History) -> Verdict:
    claims = DeclaredRules(_rules_named(tuple(history.profile.claims)))
    verdict = judge(history, claims, budget_states)
    while verdict.outcome == "violated" and verdict.rule not in selected:
        claims = claims.excusing(verdict.rule)
        verdict = judge(history, claims, budget_states)
    return verdict


@lru_cache(maxsize=16)
def _rules_named(claims: tuple[str, ...]) -> frozenset[str]:
    return frozenset(rules.matching(claims))


def judge(history: History, claims: DeclaredRules, budget_states: int = BUDGET_STATES) -> Verdict:
    """The verdict on the first breach of any of these claims."""
    moments = moments_of(history)
    requests = {type(event.request) for event in history.events if isinstance(event, Call)}
    verdict = _HELD
    try:
        for model in _MODELS:
            if requests.isdisjoint(model.OPERATIONS):
                continue
            start, acts = model.prepare(history, moments, claims)
            if failure := LinearizationSearch(acts, budget_states).run(start):
                return _violation(failure[0], failure[1].at)
    except OverBudget:
        verdict = Verdict("inconclusive", actual=f"the judge gave up at {budget_states:,} states")
    except Undefined as error:
        return Verdict("inconclusive", actual=f"the protocol gives this no meaning: {error}")
    return _needless_error(moments, claims) or verdict


def _violation(breach: Breach, at: Moment) -> Verdict:
    actual = breach.actual or (tell_outcome(at.event) if isinstance(at.event, Call) else "")
    culprits = tuple(sorted({*breach.culprits, at.began}))
    return Verdict("violated", breach.rule, breach.expected, actual, culprits)


def _needless_error(moments: list[Moment], claims: DeclaredRules) -> Verdict | None:
    """The verdict on the first call that ended in `error` though no fault hit it."""
    for at in moments:
        call = at.event
        if not (at.unknown and isinstance(call, Call) and call.error is not None) or at.faulted:
            continue
        expected = f"an answer to `{call.request.op}`, as no fault hit it"
        outcome = tell_outcome(call)
        if rule := claims.blame(_error_rules(at, moments)):
            return Verdict("violated", rule, expected, outcome, (at.began,))
        return Verdict("inconclusive", "", expected, f"`{call.request.op}`: {outcome}", (at.began,))
    return None


def _error_rules(at: Moment, moments: list[Moment]) -> Rules:
    if at.fault_rule and at.fault_rule != "crash.send":
        return at.fault_rule
    if at.deaths:
        return "crash.unblocked"
    assert isinstance(at.event, Call)
    request = type(at.event.request)
    own = [model.OPERATIONS[request][1] for model in _MODELS if request in model.OPERATIONS]
    opening = not at.alone and not any(other.ended < at.began for other in moments)
    return ("crash.unblocked", *own) if opening else tuple(own)
