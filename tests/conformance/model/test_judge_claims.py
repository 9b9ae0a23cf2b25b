"""The judge blames only a rule that is claimed and selected, whatever else is broken."""

import pytest

from mailwright_conformance.rules import RULES
from mailwright_sim import protocol as p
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


def test_one_fault_gets_one_name():
    def normalizing(**profile):
        box = Mailbox(**profile)
        box.call(sending("a\r\nb"), p.Sent("m"))
        box.claim("m", body="a\nb")
        return box

    assert normalizing().blamed() == "text.exact"
    assert normalizing().blamed(["delivery.once"]) is None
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
    box = Mailbox()
    box.call(sending("m"), OSError("locked"))
    verdict = box.verdict(["cap.body"])
    assert (verdict.outcome, verdict.actual) == ("inconclusive", "`send`: error: 'locked'")


def test_a_request_without_meaning_is_no_pass():
    box = Mailbox()
    box.call(p.EndRun("never-started"))
    assert box.verdict().outcome == "inconclusive"
