"""The search for an order, against trying every order, and its budget."""

import random
from collections import Counter

import pytest

from mailwright_conformance.model import mailbox, sessions
from mailwright_conformance.model.base import Breach
from mailwright_conformance.model.declared import DeclaredRules
from mailwright_conformance.model.linearizability import LinearizationSearch
from mailwright_conformance.model.moments import moments_of
from mailwright_conformance.rules import RULES
from mailwright_sim import protocol as p
from mailwright_sim.race.findings import Doubt
from written_history import OK, Mailbox, Sessions, delivering, listing, sending

_MOST_ACTS = 11
"""With the acts that set the scene. Brute force takes seconds over a few more."""


def outcomes(act, state, choices=()):
    after = state.copy()
    after.choices, after.choices_made = [*choices], 0
    try:
        act.perform(after, act.at, *act.arguments)
        accepted = [after]
    except Breach:
        accepted = []
    if len(after.choices) == len(choices):
        return accepted
    return [each for bit in (False, True) for each in outcomes(act, state, [*choices, bit])]


def some_order_fits(acts, state, left):
    """Brute force: no memory, no preferred order, and nothing is known to commute."""
    for index in left:
        act = acts[index]
        too_early = any(acts[other].ended < act.at.began for other in left)
        if not (too_early or (act.chained and index - 1 in left)):
            rest = left - {index}
            if any(some_order_fits(acts, after, rest) for after in outcomes(act, state)):
                return True
    return not left


def overlap(world, dice, calls):
    """Begin the calls in order, each in a process of its own, and end or kill them at random."""
    running, calls = [], list(enumerate(calls))
    while calls or running:
        if calls and (not running or dice.random() < 0.65):
            number, (request, reply) = calls.pop(0)
            host = request.session if isinstance(request, p.Wake | p.Settle) else f"q{number}"
            if all(call.agent != host for call, _ in running):
                running.append((world.begin(request, host), reply))
            continue
        call, reply = running.pop(dice.randrange(len(running)))
        if call.agent.startswith("q") and dice.random() < 0.15:
            world.kill(call.agent)
        else:
            world.end(call, reply)
    return world.history


def mailbox_history(dice):
    box = Mailbox(limits={"pending_cap": 3}, without=dice.choice([[], ["confirm"]]))
    box.send("x", "y")
    statuses = ["pending", "pending", "delivered", "dismissed"]
    calls = [
        (sending("z"), p.Sent("z")),
        (sending("w"), dice.choice([p.Sent("w"), "full"])),
        (p.Claim("chat"), delivering(*dice.choice(["x", "y", "xy", "xz", "yz"]))),
        (p.Claim("chat"), delivering(*dice.choice(["x", "y", "z", ""]))),
        (p.Dismiss("chat", dice.choice("xy")), dice.choice([OK, "not-pending"])),
        (p.ListMail("chat"), listing(x=dice.choice(statuses), y=dice.choice(statuses))),
    ]
    return overlap(box, dice, dice.sample(calls, 4))


def sessions_history(dice):
    def landed(id):
        return p.Landed(id, dice.choice(["started", "mid-turn"]))

    mail = [p.Envelope(id, id, id, "peer", "", True) for id in dice.choice(["", "a", "c", "ac"])]
    calls = [
        (p.SendMessage("a", "b", "a"), landed("a")),
        (p.SendMessage("c", "b", "c"), dice.choice([landed("c"), "unreachable"])),
        (p.Wake("b"), p.Turn(mail, started=bool(mail), tools=bool(mail))),
        (p.Settle("b"), OK),
        (p.Connect("c", on=False), OK),
    ]
    return overlap(Sessions(), dice, dice.sample(calls, 5))


@pytest.mark.parametrize(
    ("model", "draw"), [(mailbox, mailbox_history), (sessions, sessions_history)]
)
def test_the_search_agrees_with_brute_force(model, draw):
    verdicts = Counter()
    for seed in range(500):
        history = draw(random.Random(seed))
        start, acts = model.prepare(history, moments_of(history), DeclaredRules(frozenset(RULES)))
        if len(acts) > _MOST_ACTS:
            continue
        fits = some_order_fits(acts, start, frozenset(range(len(acts))))
        assert (LinearizationSearch(acts, 100_000).run(start) is None) == fits, f"seed {seed}"
        verdicts[fits] += 1
    assert min(verdicts[True], verdicts[False]) >= 60


def nine_senders_for_eight_places():
    box = Mailbox(limits={"pending_cap": 8})
    calls = [box.begin(sending(body), by=body) for body in "abcdefghi"]
    for call in calls:
        box.end(call, p.Sent(call.agent))
    return box


def test_past_its_budget_the_judge_is_inconclusive():
    finding = nine_senders_for_eight_places().finding(budget_states=500)
    assert finding == Doubt("the judge gave up at 500 states")


def test_dead_ends_are_remembered():
    """There are 9! orders, but only 2^9 sets of sends, each with at most 9 ways on."""
    assert nine_senders_for_eight_places().finding(budget_states=9 * 2**9).rules == ("cap.pending",)


def test_a_history_without_overlap_costs_one_state_an_act():
    box = Mailbox()
    for id in map(str, range(100)):
        box.send(id)
        box.receive(id)
    assert box.finding(budget_states=400) is None
