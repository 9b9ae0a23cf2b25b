"""What a host program meets that the conformance suite cannot see."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from mailwright import Taint
from mailwright.sessions import Notice
from mailwright.sessions._rules import limits
from session_support import PATIENCE_SECONDS, add, events, refusal, row

pytestmark = pytest.mark.usefixtures("each_store")


@pytest.fixture
def no_rechecks(monkeypatch):
    monkeypatch.setattr("mailwright.sessions._api.session.RECHECK_SECONDS", 2 * PATIENCE_SECONDS)


@pytest.mark.parametrize(
    ("key", "settings", "problem"),
    [
        ("../up", {}, "key is 1 to 64 of"),
        ("@person", {}, "key is 1 to 64 of"),
        ("ann", {"name": " "}, "name must be 1 to 1,024 bytes"),
        ("ann", {"agent": "é" * 513}, "agent must be 1 to 1,024 bytes"),
        ("ann", {"workspace": "a\0"}, "workspace holds a NUL"),
    ],
)
def test_a_bad_registration_makes_nothing(sessions, key, settings, problem):
    assert problem in refusal(add, sessions, key, **settings).reason
    assert sessions.overview() == []


def test_a_session_has_one_host_at_a_time(sessions, open_another, ann):
    other = open_another()
    assert refusal(add, other, "ann", name="Thief").refusal == "in-use"
    assert refusal(other.hosted("ann").human_input).refusal == "not-host"
    assert row(sessions, "ann").name == "Ann"
    sessions.leave()
    add(other, "ann").begin_turn()
    assert "register it again" in refusal(ann.settle).reason


def test_the_host_of_a_deleted_session_is_told_so(sessions, ann):
    sessions.delete("ann")
    assert "has been deleted" in refusal(ann.wait).reason


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_send_but_hosts_nothing(sessions, ann, bob):
    if not (pid := os.fork()):
        try:
            ann.verbs.send("bob", refusal(ann.human_input).refusal)
            sessions.close()
        finally:
            os._exit(0)
    os.waitpid(pid, 0)
    assert [message.body for message in bob.wake().messages] == ["not-host"]


def test_threads_share_one_bucket(sessions, ann):
    targets = [add(sessions, f"t{number}").key for number in range(8)]

    def send_five(target):
        return [pool.submit(ann.verbs.send, target, str(number)) for number in range(5)]

    with ThreadPoolExecutor(8) as pool:
        sends = [send for target in targets for send in send_five(target)]
    assert sum(send.exception() is None for send in sends) == 30
    assert {send.exception().refusal for send in sends if send.exception()} == {"rate"}


def test_a_wait_ends_with_the_time_or_with_mail_and_takes_nothing(ann, bob):
    assert not bob.wait(0)
    ann.verbs.send("bob", "hello")
    assert bob.wait(0)
    assert bob.wait(0)
    assert bob.wake().messages[0].body == "hello"
    assert not bob.wait(0)


def test_mail_that_comes_just_after_a_wait_has_looked_wakes_it(ann, bob, no_rechecks, monkeypatch):
    look, looks = bob._sleep_seconds, []

    def look_then_send():
        looks.append(look())
        if len(looks) == 1:
            ann.verbs.send("bob", "hello")
        return looks[-1]

    monkeypatch.setattr(bob, "_sleep_seconds", look_then_send)
    with ThreadPoolExecutor() as pool:
        assert pool.submit(bob.wait).result(PATIENCE_SECONDS)
    assert looks[0] > 0


def test_a_cancelled_async_wait_loses_nothing(ann, bob, no_rechecks):
    async def main():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(bob.wait_async(), 0.01)
        waiting = asyncio.create_task(bob.wait_async())
        await asyncio.to_thread(ann.verbs.send, "bob", "hello")
        return await asyncio.wait_for(waiting, PATIENCE_SECONDS)

    assert asyncio.run(main())
    assert bob.wake().messages[0].body == "hello"


def test_a_turn_that_a_new_host_took_over_is_not_said_to_have_settled(open_another, sessions, ann):
    first = open_another()
    add(first, "bob").begin_turn()
    waiting = ann.verbs.begin_read("bob", wait=True)
    first.leave()
    add(sessions, "bob").begin_turn()
    assert ann.verbs.poll_read(waiting).ended == "died"
    waiting = ann.verbs.begin_read("bob", wait=True)
    sessions.hosted("bob").settle()
    assert ann.verbs.poll_read(waiting).ended == "settled"


def test_a_wrong_id_acknowledges_nothing(sessions, ann, bob):
    sent = ann.verbs.send("bob", "hello")
    bob.wake()
    assert refusal(bob.acknowledge, [sent.id, "m-other"]).refusal == "claim-lost"
    assert events(sessions) == ["accepted"]


@pytest.fixture
def set_aside(sessions, ann, bob):
    sent = ann.verbs.send("bob", "hello")
    redeliveries = []
    while turn := bob.wake():
        redeliveries.append("offered before" in turn.text)
        bob.release(turn.ids)
        bob.settle()
    assert redeliveries == [False, True, True, True, True]
    assert row(sessions, "bob").set_aside == [sent.id]
    return sent.id


def test_a_set_aside_message_can_be_retried(sessions, bob, set_aside):
    sessions.retry("bob", set_aside)
    bob.acknowledge(bob.wake().ids)
    assert events(sessions) == ["accepted", "set-aside", "delivered"]


def test_a_set_aside_message_can_be_dismissed(sessions, ann, set_aside):
    sessions.dismiss("bob", set_aside)
    turn = ann.begin_turn()
    assert turn.notices == [Notice(set_aside, "bob", "undeliverable")]
    assert turn.text == f"Your message {set_aside} to session bob could not be delivered."
    assert refusal(sessions.retry, "bob", set_aside).refusal == "not-pending"


def test_an_inbox_is_bounded(ann, bob, monkeypatch):
    monkeypatch.setattr(limits, "MAX_WAITING_MESSAGES", 2)
    ann.verbs.send("bob", "one")
    ann.verbs.send("bob", "two")
    assert refusal(ann.verbs.send, "bob", "three").refusal == "full"
    bob.acknowledge(bob.wake().ids)
    assert ann.verbs.send("bob", "three").landing == "held"


def test_a_person_s_message_is_human_input_and_a_script_s_is_not(sessions, ann, bob):
    for number in range(12):
        ann.verbs.send("bob", str(number))
    refusal(ann.verbs.send, "bob", "the 13th")
    sessions.send_from_outside("ann", "from cron", by_person=False)
    assert sessions.cut_off_pairs() == [("ann", "bob")]
    sessions.send_from_outside("ann", "carry on", by_person=True)
    assert sessions.cut_off_pairs() == []
    assert [(m.sender, m.origin, m.disclaimer, m.taint) for m in ann.begin_turn().messages] == [
        ("@script", "peer", True, Taint(private=True, untrusted=True)),
        ("@person", "peer", False, Taint()),
    ]


def test_a_summary_of_long_answers_still_says_what_is_going_on(ann, bob):
    for number in range(4):
        bob.begin_turn("an earlier prompt")
        bob.settle(f"{number}{'é' * 5000}\0\ud800")
    bob.begin_turn("Port the parser.")
    summary = ann.verbs.read("bob").summary
    starts = [line[:9] for line in summary.splitlines() if line.startswith("Answer")]
    assert starts == [f"Answer: {number}" for number in range(4)]
    assert summary.endswith("\nWorking on: Port the parser.")
    assert 2000 < len(summary.encode()) <= 2048
