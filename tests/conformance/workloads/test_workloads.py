"""The generated workloads, on real processes."""

import subprocess
import sys
from collections import Counter

import pytest
from msgspec.structs import replace

from mailwright_conformance.backends import resolve
from mailwright_conformance.rules import RULES
from mailwright_conformance.workloads import WORKLOADS, run_workload
from mailwright_conformance.workloads.reached import limits_reached
from mailwright_sim import protocol as p
from mailwright_sim.process.pool import Pool
from written_history import Mailbox, Sessions, sending

NAMED = {workload.name: workload for workload in WORKLOADS}
LIMITS = {
    "mailbox-traffic": {
        "pending cap",
        "size limit",
        "keep",
        "duplicate of pending mail",
        "redelivery",
        "set aside",
    },
    "mailbox-runs": {"interlock"},
    "session-landing": {"size limit", "expiry"},
    "session-reach": {"read wait"},
    "session-floods": {"empty bucket", "duplicate window", "breaker", "refusal quota"},
    "session-chains": {"hop limit"},
    "session-clock": {"empty bucket", "expiry"},
}


def run(name, spec, **options):
    with Pool(resolve(spec)) as pool:
        return run_workload(NAMED[name], pool, **{"seed": 0, **options})


def story(result):
    return [event.request.op for event in result.history.events]


@pytest.mark.parametrize("name", NAMED)
def test_a_workload_passes_the_reference_and_reaches_its_limits(name):
    result = run(name, "files")
    assert result.verdict.outcome == "held", result.verdict
    assert result.runs == NAMED[name].runs
    assert result.reached.keys() >= LIMITS[name]


def test_workloads_name_only_real_rules():
    assert {rule for workload in WORKLOADS for rule in workload.rules} <= set(RULES)


def test_a_story_keeps_only_the_calls_and_the_limit_that_matter():
    result = run("mailbox-traffic", "planted:cap-of-51")
    assert result.verdict.rule == "cap.pending"
    assert list(result.history.limits) == ["pending_cap"]
    assert story(result) == ["send"] * (result.history.limits["pending_cap"] + 1)


def test_a_story_keeps_the_clock_jump_that_matters():
    result = run("session-floods", "planted:window-short")
    assert result.verdict.rule == "dedup.window"
    assert story(result) == [*["register", "connect"] * 2, "send_message", "send_message"]
    first, second = result.history.events[-2:]
    assert (second.now_ms - first.now_ms, result.history.limits) == (29_999, {})


@pytest.mark.parametrize(
    ("name", "bug", "rule"),
    [
        ("mailbox-traffic", "mail-expires", "delivery.waits"),
        ("session-landing", "message-one-under", "cap.message"),
    ],
)
def test_shrinking_does_not_slip_to_a_rule_that_holds(name, bug, rule):
    assert run(name, f"planted:{bug}").verdict.rule == rule


def test_a_cap_that_is_not_judged_is_not_blamed_on_the_claims_that_count_toward_it():
    judged = set(RULES) - {"cap.pending"}
    assert run("mailbox-traffic", "planted:cap-of-51", judged=judged).verdict.outcome == "held"


def test_a_workload_makes_no_request_that_the_backend_does_not_offer():
    seen = Counter()

    def log(pid, direction, line):
        seen.update(op for op in p.REQUESTS if f'"op":"{op}"'.encode() in line.replace(b" ", b""))

    offered = ["open", "close", "switch", "send", "claim", "confirm", "register", "connect"]
    offered += ["begin_turn", "wake", "settle", "send_message", "acknowledge", "start_run"]
    with Pool(resolve("files"), log=log) as pool:
        pool.profile = replace(pool.profile, operations=offered)
        verdicts = {run_workload(each, pool, 0, effort=0.25).verdict.outcome for each in WORKLOADS}
    assert verdicts == {"held"}
    assert seen.keys() == {"hello", *offered}


def test_a_workload_says_what_the_backend_lacks():
    profile = Sessions(clock=False, without=["start_run"]).history.profile
    assert NAMED["mailbox-traffic"].unmet(profile) is None
    assert "`start_run`" in NAMED["mailbox-runs"].unmet(profile)
    assert "clock" in NAMED["session-floods"].unmet(profile)


def test_a_seed_gives_the_same_runs_in_any_process_and_leaves_no_file(tmp_path):
    def summary(seed):
        result = run("session-floods", "files", seed=seed, effort=0.3)
        return f"{result.requests} {sorted(result.reached.items())}\n"

    program = (
        "from mailwright_conformance.backends import resolve\n"
        "from mailwright_conformance.workloads import WORKLOADS, run_workload\n"
        "from mailwright_sim.process.pool import Pool\n"
        "workload = next(each for each in WORKLOADS if each.name == 'session-floods')\n"
        "with Pool(resolve('files')) as pool:\n"
        "    result = run_workload(workload, pool, 7, 0.3)\n"
        "print(result.requests, sorted(result.reached.items()))\n"
    )
    fresh = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert summary(8) != fresh
    assert summary(7) == fresh
    assert not list(tmp_path.iterdir())


def test_limits_count_as_reached_only_by_the_backends_replies():
    box = Mailbox()
    box.send("x", "y")
    box.list(x="pending", y="pending")
    assert not limits_reached(box.history)
    box.send("x")
    box.call(sending("z"), "full")
    box.call(sending("z"), "full")
    box.receive("x", "y")
    box.list(y="delivered")
    box.list(y="delivered")
    expected = {"duplicate of pending mail": 1, "pending cap": 2, "keep": 1}
    assert limits_reached(box.history) == expected
