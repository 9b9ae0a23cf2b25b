"""The judge blames only rules that are declared, and each of them, whatever else is broken."""

import pytest

from mailwright_conformance.rules import RULES
from mailwright_sim import protocol as p
from mailwright_sim.race.findings import Doubt
from written_history import Mailbox, Sessions, sending

BROKEN = ["address.name", "order.fifo", "delivery.once", "dedup.pending", "cap.pending"]


def breaking_five_rules(**profile):
    box = Mailbox(limits={"pending_cap": 2}, **profile)
    box.call(p.Send("cron", "No Name", "hi"), p.Sent("n"))
    box.send("x", "y")
    box.receive("y", "x")
    box.receive("x")
    box.send("z")
    box.call(sending("z"), p.Sent("twin"))
    box.send("w")
    return box


@pytest.mark.parametrize("rule", RULES)
def test_a_selected_rule_is_neither_hidden_nor_faked_by_other_breaches(rule):
    assert breaking_five_rules().blamed([rule]) == (rule if rule in BROKEN else None)


@pytest.mark.parametrize("rule", RULES)
def test_a_claimed_rule_is_neither_hidden_nor_faked_by_unclaimed_ones(rule):
    assert breaking_five_rules(claims=[rule]).blamed() == (rule if rule in BROKEN else None)


def test_a_breach_of_an_unselected_landing_hides_nothing_after_it():
    world = Sessions()
    world.tell("a", "b", "x", "held")
    world.tell("a", "c", "y" * 8193, "started")
    assert world.blamed() == "land.idle"
    assert world.blamed(["cap.message"]) == "cap.message"


def test_a_failure_names_every_rule_that_it_breaks():
    def normalizing(**profile):
        box = Mailbox(**profile)
        box.call(sending("a\r\nb"), p.Sent("m"))
        box.claim("m", body="a\nb")
        return box

    assert [found.rules for found in normalizing().violations()] == [
        ("text.exact", "delivery.once")
    ]
    assert normalizing(without=["text.exact"]).blamed() == "delivery.once"


def test_a_backend_may_refuse_by_a_limit_that_it_does_not_claim():
    box = Mailbox(without=["cap.pending"])
    box.call(sending("m"), "full")
    assert box.blamed() is None


@pytest.mark.parametrize(("without", "rule"), [([], "crash.send"), (["cap.keep"], None)])
def test_delivered_mail_has_to_outlast_a_kill_only_where_it_is_kept(without, rule):
    box = Mailbox(without=without)
    box.send("m")
    box.receive("m")
    box.begin(sending("n"), "p2")
    box.kill("p2")
    box.list()
    assert box.blamed() == rule


def test_without_confirm_a_claim_is_final():
    box = Mailbox(without=["confirm"], limits={"pending_cap": 1})
    box.send("x")
    box.claim("x")
    box.send("y")
    box.list(x="delivered", y="pending")
    assert box.blamed() is None


def test_without_a_clock_timed_rules_allow_either_answer():
    world = Sessions(clock=False)
    world.tell("a", "b", "m", "started")
    world.wait(60_000)
    world.tell("a", "b", "m", "duplicate")
    assert world.blamed() is None


def test_an_error_that_no_judged_rule_answers_for_is_no_pass():
    box = Mailbox(claims=["cap.body"])
    box.call(sending("m"), OSError("locked"))
    assert box.finding() == Doubt("`send`: error: 'locked'")


@pytest.mark.parametrize(
    ("request_", "rule"),
    [
        (sending("a\0b"), "text.exact"),
        (sending(" "), "cap.body"),
        (sending("x" * 70_000), "cap.body"),
        (p.Send("cron", "No Name", "hi"), "address.name"),
    ],
)
def test_an_error_for_bad_input_is_blamed_on_the_rule_that_refuses_it(request_, rule):
    for without, named in [([], [(rule,)]), ([rule], [])]:
        box = Mailbox(without=without)
        box.call(request_, OSError("bad"))
        assert [found.rules for found in box.violations()] == named


@pytest.mark.parametrize(("deleted", "rule"), [(False, "reach.switch"), (True, None)])
def test_an_error_for_a_session_that_is_gone_is_no_breach(deleted, rule):
    sessions = Sessions()
    if deleted:
        sessions.host(p.Delete("a"))
    sessions.host(p.Connect("a", on=False), KeyError("a"))
    assert sessions.blamed() == rule


def test_an_error_that_has_been_blamed_blinds_nothing_else():
    box = Mailbox()
    first, second = box.begin(sending("x")), box.begin(sending("y"), "p2")
    box.end(first, p.Sent("x"))
    box.end(second, FileExistsError("chat"))
    box.receive("x")
    assert [found.rules for found in box.violations()] == [("crash.unblocked",)]
    box.receive("x", by="p2")
    assert next(box.violations()).summary == "Message 'x' was delivered twice: to p1 and to p2."


def test_a_new_failure_shows_in_a_rule_that_a_known_one_names_too():
    box = Mailbox()
    box.send("x", "y")
    box.claim("x")
    box.claim("x", by="p2", redelivery=True)
    box.receive("y")
    box.receive("y")
    named = [found.rules for found in box.violations()]
    assert named == [("crash.handover", "delivery.once"), ("delivery.once",)]


@pytest.mark.parametrize(("later_ms", "rule"), [(999, None), (1001, "crash.unblocked")])
def test_calls_may_fail_until_a_dead_holders_lock_expires(later_ms, rule):
    box = Mailbox(lock_expiry_ms=1000)
    box.begin(sending("x"), "p2")
    box.kill("p2")
    box.wait(later_ms)
    box.call(sending("y"), TimeoutError("locked"))
    assert box.blamed() == rule


@pytest.mark.parametrize(("kept", "rule"), [("x", None), ("z", None), ("y", "cap.keep")])
def test_pruning_goes_by_time_sent_or_by_time_resolved(kept, rule):
    box = Mailbox(limits={"keep": 1})
    for request in [*map(sending, "xyz"), *(p.Dismiss("chat", id) for id in "zyx")]:
        box.wait(1)
        box.call(request, p.Sent(request.body) if isinstance(request, p.Send) else p.Result())
    box.list(**{kept: "dismissed"})
    assert box.blamed() == rule


def test_a_claim_that_met_an_error_may_not_say_that_there_is_no_mail():
    box = Mailbox()
    box.send("x")
    claim = box.begin(p.Claim("chat"))
    box.fault("p1")
    box.end(claim, p.Claimed([]))
    box.receive("x")
    assert box.blamed() == "fault.honest"


def test_a_request_without_meaning_is_no_pass():
    box = Mailbox()
    box.call(p.EndRun("never-started"))
    assert isinstance(box.finding(), Doubt)
