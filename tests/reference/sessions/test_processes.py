"""The guardrails and the waits, with each session in a process of its own."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from mailwright.sessions import Notice, Waiting
from session_support import PATIENCE_SECONDS, add, events, line_from, row, until

pytestmark = pytest.mark.usefixtures("each_store")


@pytest.fixture
def relay_ring(spawn, sessions, clock, tmp_path):
    """Starts the bots, and sends hop 1 for the first. Their clock is a file's size, in seconds."""

    def start(keys, pause_seconds):
        clock_file = tmp_path / "clock"
        clock_file.touch()
        clock.now = datetime.fromtimestamp(0, UTC)
        pairs = zip(keys, keys[1:] + keys[:1], strict=True)
        bots = [spawn("relay", *pair, clock_file, str(pause_seconds)) for pair in pairs]
        assert [line_from(bot) for bot in bots] == ["ready"] * len(keys)
        sessions.verbs(keys[0]).send(keys[1], "the first")
        return bots

    return start


def hops_accepted(sessions):
    return [record["hop"] for record in sessions.ledger() if record["event"] == "accepted"]


def test_two_bots_that_answer_everything_are_cut_off_at_the_13th_message(relay_ring, sessions):
    ann, _ = relay_ring(["ann", "bob"], pause_seconds=0)
    assert line_from(ann) == "cut-off"
    assert hops_accepted(sessions) == list(range(1, 13))
    assert sessions.cut_off_pairs() == [("ann", "bob")]


def test_a_slow_ring_of_three_stops_after_hop_24(relay_ring, sessions):
    ann, _, _ = relay_ring(["ann", "bob", "cat"], pause_seconds=100)
    assert line_from(ann) == "hops"
    assert hops_accepted(sessions) == list(range(1, 25))
    assert sessions.cut_off_pairs() == []


def test_eight_processes_sending_at_one_instant_get_exactly_30_through(spawn, sessions, clock):
    targets = [add(sessions, f"t{number}").key for number in range(10)]
    add(sessions, "ann")
    senders = [spawn("burst", "ann", clock().isoformat(), *targets) for _ in range(8)]
    assert [line_from(each) for each in senders] == ["ready"] * 8
    for each in senders:
        each.stdin.write("go\n")
    outcomes = Counter(word for each in senders for word in line_from(each).split())
    assert outcomes == {"accepted": 30, "rate": 50}
    assert events(sessions).count("accepted") == 30


def test_expiry_racing_delivery_has_one_outcome_that_all_agree_on(spawn, sessions, clock):
    ann = add(sessions, "ann")
    bob, expirer = spawn("settler", "bob"), spawn("expirer")
    bob.stdin.write(f"{clock().isoformat()}\n")
    assert (line_from(bob), line_from(expirer)) == ("running", "ready")
    outcomes = {}
    for number in range(20):
        sent = ann.verbs.send("bob", f"message {number}")
        assert sent.landing == "held"
        clock.advance(300)
        first, second = (bob, expirer) if number % 2 else (expirer, bob)
        said = {}
        first.stdin.write(f"{clock().isoformat()}\n")
        if number < 2:  # Each side wins one round for sure, and the others are races.
            said[first] = line_from(first)
        second.stdin.write(f"{clock().isoformat()}\n")
        said |= {each: line_from(each) for each in (first, second) if each not in said}
        notices = ann.begin_turn().notices
        assert (said[bob], notices) in [(sent.id, []), ("", [Notice(sent.id, "bob", "expired")])]
        outcomes[sent.id] = "expired" if notices else "delivered"
    ends = [(r["id"], r["event"]) for r in sessions.ledger() if r["event"] != "accepted"]
    assert ends == list(outcomes.items())
    assert set(outcomes.values()) == {"expired", "delivered"}


@pytest.fixture
def watching(spawn, live, monkeypatch):
    """A busy process, and the answer to come from a `read_session` that waits for it."""
    ann, bob = add(live, "ann"), spawn("busy", "bob")
    assert line_from(bob) == "running"
    polls, poll_read = [], type(ann.verbs).poll_read

    def noting(verbs, waiting):
        polls.append(poll_read(verbs, waiting))
        return polls[-1]

    monkeypatch.setattr(type(ann.verbs), "poll_read", noting)
    with ThreadPoolExecutor() as pool:
        report = pool.submit(ann.tools["read_session"], {"target": "bob", "wait": True})
        assert isinstance(until(lambda: polls)[0], Waiting)
        yield bob, report
        bob.kill()


@pytest.fixture
def no_rechecks(monkeypatch):
    monkeypatch.setattr("mailwright.sessions._api.verbs.RECHECK_SECONDS", 2 * PATIENCE_SECONDS)


def test_a_waiter_is_woken_when_another_process_settles(no_rechecks, watching):
    bob, report = watching
    bob.stdin.write("All done.\n")
    assert "has settled" in report.result(PATIENCE_SECONDS)
    assert "> Answer: All done." in report.result()


def test_a_killed_session_stops_looking_busy_and_its_waiter_is_told(watching, live):
    bob, report = watching
    assert row(live, "bob").state == "running"
    bob.kill()
    assert "Its process died before the turn settled" in report.result(PATIENCE_SECONDS)
    assert (row(live, "bob").state, row(live, "bob").live) == ("idle", False)
