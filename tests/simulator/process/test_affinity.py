import contextlib
import os
import sys

import pytest

from mailwright_conformance.runner.workers import run_in_workers
from mailwright_sim.execution.world import World
from mailwright_sim.process.backend import Backend
from mailwright_sim.process.pool import Pool
from mailwright_sim.protocol import Send
from mailwright_sim.stepping.linux.seccomp import Control
from race_support import ENVIRONMENT

CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else 0

pytestmark = pytest.mark.skipif(not 2 <= CORES <= 8, reason="it needs Linux and a few cores")


def cores_of_agents(_):
    with Pool(Backend.python("race_backends:Sound"), environment=ENVIRONMENT) as pool:
        pool.usual_control = Control.NOTHING  # Agents then start as commands.
        with World(pool, stepped=["stepped", "released"]) as world:
            names = ["stepped", "released", "free", "new"]
            agents = {name: world.agent(name) for name in names}
            call = world.begin("released", Send("a", "b", "hi"), hold=True)
            agents["released"].release()
            world.finish(call)
            return {name: len(os.sched_getaffinity(each.pid)) for name, each in agents.items()}


def in_workers(count):
    ended = run_in_workers(lambda: contextlib.nullcontext(cores_of_agents), range(count), count)
    return [result for _, result in ended]


def test_only_an_agent_that_takes_turns_with_its_worker_is_pinned():
    expected = {"stepped": 1, "released": CORES, "free": CORES, "new": CORES}
    assert in_workers(CORES) == [expected] * CORES


def test_nothing_is_pinned_while_a_core_has_no_worker():
    assert set(in_workers(1)[0].values()) == {CORES}
