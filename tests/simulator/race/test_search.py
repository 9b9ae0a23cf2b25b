"""What a search finds, and what it admits that it has not seen."""

import collections
import json
import socketserver
import tempfile
import threading
from dataclasses import replace

import pytest

from mailwright_conformance.rules import declared_rules
from mailwright_conformance.scenarios import SCENARIOS
from mailwright_conformance.scenarios.judging import judge_runs_by
from mailwright_sim import Scenario, do
from mailwright_sim.execution.history import Verdict
from mailwright_sim.race.executor import NO_STEP_SEEN, Executor
from mailwright_sim.race.schedule import segments
from mailwright_sim.race.search.explore import Budget, Shard, explore
from mailwright_sim.race.search.report import race
from mailwright_sim.race.search.shrink import shrink
from mailwright_sim.stepping.connections import can_borrow
from mailwright_sim.stepping.decoder import ELSEWHERE, IN_A_SERVER, IN_MEMORY
from race_support import on_linux, pool_of

pytestmark = on_linux

SEND = do("send", sender="nightly", to="chat", body="report")
RECEIVE = do("receive", recipient="chat")


def search(pool, name, schedules=60, strategy="auto", **more):
    judge = judge_runs_by(declared_rules(pool.profile))
    return race(pool, SCENARIOS[name](pool.profile), judge, Budget.of(schedules, strategy), **more)


def impatient(pool, name):
    """Only for runs that are sure to hang, or in which a hang is no failure."""
    judge = judge_runs_by(declared_rules(pool.profile))
    return Executor(pool, SCENARIOS[name](pool.profile), judge, "steps", patience_seconds=1)


@pytest.fixture(scope="module")
def sound():
    with pool_of("Sound") as pool:
        yield pool


@pytest.fixture(scope="module")
def unlocked():
    with pool_of("Unlocked") as pool:
        yield pool


@pytest.fixture(scope="module")
def server():
    stores = collections.defaultdict(list)
    turn = threading.Lock()

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            for store, verb, *messages in map(json.loads, self.rfile):
                with turn:
                    stores[store] += messages
                    answer = stores.pop(store) if verb == "TAKE" else None
                self.wfile.write(json.dumps(answer).encode())

    with (
        tempfile.TemporaryDirectory() as folder,
        socketserver.ThreadingUnixStreamServer(f"{folder}/s", Handler) as serving,
    ):
        threading.Thread(target=serving.serve_forever, args=[0.05]).start()
        yield serving.server_address
        serving.shutdown()


@pytest.mark.parametrize("name", ["claimers", "senders", "killed-sender", "failing-disk"])
def test_a_sound_backend_is_exhausted(sound, name):
    report = search(sound, name, 200)
    assert (report.verdict.outcome, report.exhausted, report.unpaused) == ("held", True, 0)
    assert report.summary.endswith("the space is exhausted")


@pytest.mark.parametrize(("name", "strategy"), [("claimers", "exhaustive"), ("senders", "pct")])
def test_a_search_that_its_budget_ends_is_not_exhausted(sound, name, strategy):
    report = search(sound, name, 2, strategy)
    assert (report.schedules, report.exhausted) == (2, False)
    assert report.summary.endswith("not exhausted")


@pytest.mark.parametrize(("schedules", "shard"), [(6, Shard()), (100, Shard(0, 2))])
def test_part_of_a_sweep_is_not_exhausted(sound, schedules, shard):
    report = search(sound, "killed-sender", schedules, "exhaustive", shard=shard)
    assert (report.faults > 0, report.exhausted) == (True, False)


@pytest.mark.parametrize("strategy", ["exhaustive", "pct"])
def test_a_double_claim_is_found_and_shrunk(unlocked, strategy):
    failure = search(unlocked, "claimers", 300, strategy).failure
    assert failure.replay.rule == "delivery.once"
    assert [action.repeat for action in failure.replay.scenario.setup] == [1]
    assert len(failure.replay.schedule) == 3
    assert "failed the same way when run again" in failure.story(200)


def test_shrinking_drops_agents_operations_and_faults(unlocked):
    agents = {"ann": [RECEIVE, RECEIVE], "bo": [RECEIVE], "cy": [do("advance", ms=5)]}
    scenario = Scenario("busy", agents, setup=[SEND], after=[RECEIVE], faults=["clock-forward"])
    executor = Executor(unlocked, scenario, judge_runs_by(["delivery.once"]), "steps", seed=1)
    failed = explore(executor, Budget(500)).failed
    small, confirmed = shrink(executor, failed)
    assert confirmed
    assert [len(actions) for actions in small.scenario.agents.values()] == [1, 1]
    assert (small.scenario.after, small.faults, small.preemptions) == ([], [], 1)


def test_shards_together_try_what_the_whole_would(sound):
    def tried(shard):
        schedules = []

        def keep(run):
            schedules.append(repr(segments(run.moves)))
            return Verdict("held")

        scenario = Scenario("", {"a": [SEND], "b": [RECEIVE]}, faults=["EIO"])
        explore(Executor(sound, scenario, keep, "steps", seed=3), Budget.of(12, "pct"), shard)
        return collections.Counter(schedules[1:])

    assert sum(map(tried, Shard().split(3)), collections.Counter()) == tried(Shard())


def test_requests_that_share_nothing_are_still_tried_in_both_orders():
    with pool_of("OrderedBySender") as pool:
        assert search(pool, "senders", strategy="exhaustive").verdict.rule == "order.fifo"


@pytest.mark.parametrize(
    ("name", "scenario"),
    [("RewrittenInPlace", "list-against-send"), ("UnlockedRoster", "starters")],
)
def test_readers_and_the_roster_are_raced_too(name, scenario):
    with pool_of(name) as pool:
        failure = search(pool, scenario, 40).failure
    assert "1 preemption" in failure.story(200)


@pytest.mark.parametrize("name", ["InAThread", "InChildProcesses"])
def test_threads_and_children_are_stepped_too(name):
    with pool_of(name) as pool:
        report = search(pool, "claimers")
    assert (report.verdict.rule, report.failure.replay.level) == ("delivery.once", "steps")
    assert "the backend uses several threads or processes" in report.blind_spots


def test_seeing_no_step_is_inconclusive():
    with pool_of("AllElsewhere") as pool:
        assert search(pool, "claimers", 10).verdict == Verdict("inconclusive", actual=NO_STEP_SEEN)


@pytest.mark.parametrize(("name", "why"), [("LockedElsewhere", ELSEWHERE), ("Mapped", IN_MEMORY)])
def test_what_steps_miss_is_raced_unpaused_and_never_exhausted(name, why):
    with pool_of(name) as pool:
        report = search(pool, "claimers", 20)
    assert (report.verdict.outcome, report.exhausted, report.unpaused) == ("held", False, 4)
    assert why in report.summary


@pytest.mark.parametrize("level", ["requests", "barrier"])
def test_faults_that_cannot_strike_are_inconclusive(sound, level):
    verdict = search(sound, "failing-disk", 4, level=level).verdict
    assert verdict.outcome == "inconclusive"
    assert "ENOSPC" in verdict.actual


@pytest.mark.parametrize("strategy", ["auto", "exhaustive", "pct"])
def test_a_server_is_raced_unpaused_and_never_exhausted(server, strategy):
    with pool_of("Client", socket=server) as pool:
        report = search(pool, "claimers", 15, strategy)
    assert (report.verdict.outcome, report.exhausted, report.unpaused) == ("held", False, 3)
    assert IN_A_SERVER in report.blind_spots


@pytest.mark.parametrize(("name", "rule"), [("Client", ""), ("DeafClient", "fault.honest")])
def test_a_connection_is_cut_at_each_send(server, name, rule):
    if not can_borrow():
        pytest.skip("pidfd_getfd is denied")
    with pool_of(name, socket=server) as pool:
        report = search(pool, "failing-disk", 20)
    assert (report.verdict.rule, report.faults > 0) == (rule, True)
    assert report.verdict.outcome == ("violated" if rule else "held")


@pytest.mark.parametrize(
    ("name", "actual"),
    [
        ("Deadlocking", "deadlock: sender waits to lock lock; receiver waits to lock other"),
        ("Livelocking", "livelock: sender keeps trying to"),
    ],
)
def test_a_hang_is_a_finding(name, actual):
    with pool_of(name) as pool:
        failed = explore(impatient(pool, "send-against-claim"), Budget(200, 200)).failed
    assert failed.verdict.rule == "delivery.once"
    assert failed.verdict.actual.startswith(actual)


def test_an_agent_that_blocks_itself_after_an_error_is_not_excused():
    with pool_of("KeepsItsLockOnError") as pool:
        executor = impatient(pool, "failing-disk")
        failed = explore(executor, Budget(30, sweep=30), only_at={("ENOSPC", "write *")}).failed
    assert failed.verdict.rule == "fault.honest"
    assert failed.verdict.actual == "deadlock: agent waits to lock lock"


def test_a_hang_is_blamed_on_its_own_rule_or_else_admitted():
    with pool_of("StuckAfterAKill") as pool:
        executor = impatient(pool, "killed-sender")
        strike = {("kill", "remove busy")}
        unblamed = explore(executor, Budget(2, sweep=2), only_at=strike)
        strict = replace(executor, judge=judge_runs_by(["crash.send", "crash.unblocked"]))
        blamed = explore(strict, Budget(2, sweep=2), only_at=strike)
    assert unblamed.failed is None
    assert any("broke down" in why for why in unblamed.blind_spots)
    assert blamed.failed.verdict.rule == "crash.unblocked"


def test_without_stepping_the_barrier_finds_a_wide_race(monkeypatch):
    monkeypatch.setenv("MAILWRIGHT_NO_STEPPING", "1")
    with pool_of("SlowUnlocked") as pool:
        report = search(pool, "claimers", 200)
        replayed = report.failure.replay.play(pool, judge_runs_by(["delivery.once"]))
    assert (report.level, report.failure.replay.level) == ("requests", "barrier")
    assert replayed.run.verdict.rule == "delivery.once"
