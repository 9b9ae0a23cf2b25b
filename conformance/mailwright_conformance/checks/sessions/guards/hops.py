"""How long a chain of messages may grow."""

import itertools

from mailwright_conformance.checks.sessions.driver import SessionsDriver, check
from mailwright_conformance.limits import HOPS, MINUTE_MS
from mailwright_sim.protocol import ResetPair


def _at_the_limit(s: SessionsDriver, key: str, host: str | None = None) -> str:
    """A session in a turn that hop 24 has started."""
    s.deliver(s.sender_at(HOPS - 1), s.add(key, host=host))
    return key


@check("hops.limit")
def chain_stops_after_hop_24(s: SessionsDriver) -> None:
    s.expect_depth(s.add("ann"), 0)


@check("hops.limit", optional=True)
def slow_ring_stops_after_hop_24(s: SessionsDriver) -> None:
    ring = itertools.pairwise(itertools.cycle(s.add_all("ann", "bob", "cyd")))
    for sender, target in itertools.islice(ring, HOPS):
        s.advance(MINUTE_MS)
        s.relay(sender, target, f"{s.fresh_text()} hop=0 depth: 0")
    sender, target = next(ring)
    s.advance(60 * MINUTE_MS)
    s.send_refused(sender, target, "hops")
    s.expect_no_turn(target)


@check("hops.limit")
def sending_does_not_deepen_a_turn(s: SessionsDriver) -> None:
    sender = s.sender_at(HOPS - 1)
    for target in s.add_crowd(3):
        s.relay(sender, target)


@check("hops.limit", each={"deep-first": 1, "deep-last": -1})
def depth_is_the_highest_hop_delivered(s: SessionsDriver, order: int) -> None:
    senders = [s.sender_at(HOPS - 3), s.add("ann")][::order]
    s.add_busy("bob")
    sent = [s.send(sender, "bob") for sender in senders]
    s.settle("bob")
    s.expect_arrivals(s.wake("bob"), sent)
    s.expect_depth("bob", HOPS - 2)


@check("hops.limit", each={"deep-first": 1, "deep-last": -1}, optional=True)
def mid_turn_mail_only_deepens(s: SessionsDriver, order: int) -> None:
    first, second = [s.sender_at(HOPS - 3), s.add("ann")][::order]
    s.deliver(first, s.add("bob"))
    sent = s.send(second, "bob")
    s.expect_arrivals(s.step("bob"), [sent])
    s.expect_depth("bob", HOPS - 2)


@check("hops.limit")
def undelivered_mail_adds_no_depth(s: SessionsDriver) -> None:
    s.send(s.sender_at(HOPS - 1), s.add_busy("bob"))
    s.expect_depth("bob", 0)


@check("hops.limit")
def turn_without_mail_keeps_the_depth(s: SessionsDriver) -> None:
    s.settle(_at_the_limit(s, "bob", host="doomed"))
    s.turn("bob")
    s.expect_depth("bob", HOPS)
    s.take_over("bob")
    s.begin("bob")
    s.expect_depth("bob", HOPS)


@check("hops.limit")
def unrelated_message_starts_its_own_chain(s: SessionsDriver) -> None:
    s.settle(_at_the_limit(s, "bob"))
    s.deliver(s.sender_at(2), "bob")
    s.expect_depth("bob", 3)


@check("hops.human")
def persons_turn_has_depth_zero(s: SessionsDriver) -> None:
    s.settle(_at_the_limit(s, "bob"))
    s.begin("bob", "carry on")
    s.expect_depth("bob", 0)


@check("hops.human")
def persons_turn_ignores_the_mail_that_opens_it(s: SessionsDriver) -> None:
    sent = s.send(s.sender_at(HOPS - 1), s.add("bob"))
    s.expect_arrivals(s.begin("bob", "carry on"), [sent])
    s.expect_depth("bob", 0)


@check("hops.human")
def human_input_resets_the_depth(s: SessionsDriver) -> None:
    s.human_input(_at_the_limit(s, "bob"))
    s.expect_depth("bob", 0)


@check("hops.human", each={"prompt": "carry on", "answer": None}, optional=True)
def later_delivery_deepens_it_again(s: SessionsDriver, prompt: str | None) -> None:
    s.begin(s.add("bob"), prompt)
    if prompt is None:
        s.human_input("bob")
    sent = s.send(s.sender_at(HOPS - 2), "bob")
    s.expect_arrivals(s.step("bob"), [sent])
    s.expect_depth("bob", HOPS - 1)


@check("hops.human")
def nothing_else_is_human_input(s: SessionsDriver) -> None:
    _at_the_limit(s, "bob")
    s.connect("bob", on=False)
    s.connect("bob")
    s.turn(s.add("ann"), "a person in another session, who mentions @session[bob]")
    s.expect_depth("bob", HOPS)


@check("hops.human", optional=True)
def reset_is_human_input_to_both(s: SessionsDriver) -> None:
    sender = s.sender_at(2)
    s.begin(sender)
    s.deliver(sender, s.add("bob"))
    s.do(ResetPair(sender, "bob"))
    s.expect_depth("bob", 0)
    s.expect_depth(sender, 0)
