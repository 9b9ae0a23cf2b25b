import fcntl
import os
import pickle
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime
from pathlib import Path

import psutil
import pytest

from mailwright_sim import Refused
from mailwright_sim.execution.history import Death
from mailwright_sim.execution.world import World
from mailwright_sim.process.backend import Backend
from mailwright_sim.process.pool import Pool
from mailwright_sim.protocol import Send
from mailwright_sim.protocol.errors import BackendError

IMPORTED_BY = os.getpid()
SETS_UP_ONCE = """
if not Path("done").exists():
    Path("begun").mkdir()
    subprocess.run([sys.executable, "-c", "import asyncio"])
    Path("done").mkdir()
"""


class Probe:
    """Answers a send with what its body asks about."""

    claims = ("delivery.once",)

    def open(self, folder):
        self.folder = Path(folder)

    def send(self, body):
        print("chatter on stdout")
        return {"id": str(getattr(self, f"_{body}")())}

    def _pid(self):
        return os.getpid()

    def _importer(self):
        return IMPORTED_BY

    def _times(self):
        seen = [pickle.loads(pickle.dumps(time.time))(), datetime.now(UTC).timestamp()]
        thread = threading.Thread(target=lambda: seen.append(time.time()))
        thread.start()
        thread.join()
        return {round(seconds * 1000) for seconds in seen}

    def _local(self):
        now = datetime.now()
        return (
            now.hour,
            time.localtime().tm_hour,
            now.timestamp() == time.time(),
            now.astimezone(UTC).hour,
        )

    def _child(self):
        """It holds the store's lock, and has enough memory to take a while to die."""
        hold = "m = b'x' * 2**28; fcntl.flock(0, 2); print(flush=True); signal.pause()"
        with (self.folder / "lock").open("w") as lock:
            child = subprocess.Popen(
                [sys.executable, "-c", f"import fcntl, signal; {hold}"],
                stdin=lock,
                stdout=subprocess.PIPE,
            )
        return child.stdout.readline()

    def _meet(self):
        """Returns only when a second process has come as far."""
        role = "w" if self._is_first() else "r"
        (self.folder.parent / "meeting").open(role).close()
        return role

    def _is_first(self):
        try:
            (self.folder / "first").mkdir()
        except FileExistsError:
            return False
        return True

    def _refusal(self):
        raise Refused("full")

    def _bug(self):
        return 1 / 0


class Misspelt:
    def send(self, too):
        pass


def pool_of(factory, monkeypatch, **environment):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    return Pool(Backend.python(f"{Path(__file__).stem}:{factory}"), environment=environment)


@pytest.fixture
def pool(monkeypatch):
    with pool_of("Probe", monkeypatch) as pool:
        yield pool


def ask(world, agent, what):
    return world.call(agent, Send("a", "b", what))


def test_each_agent_is_a_process_that_later_runs_reuse(pool):
    runs = []
    for _ in range(2):
        with World(pool) as world:
            runs.append({int(ask(world, agent, "pid").result.id) for agent in ["ann", "bob"]})
    assert len(runs[0] - {os.getpid()}) == 2
    assert runs[0] == runs[1]


@pytest.mark.parametrize("name", ["mailbox", "adapter"])
def test_each_agent_imports_its_backend_whatever_that_is_called_and_sets_up(
    name, tmp_path, monkeypatch
):
    (tmp_path / "source").mkdir()
    (tmp_path / "source/mailbox.py").write_text(Path(__file__).read_text() + SETS_UP_ONCE)
    (tmp_path / "adapter.py").write_text(
        "import sys\nsys.path.insert(0, 'source')\nfrom mailbox import Probe"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", "source" if name == "mailbox" else "")
    with Pool(Backend.python(f"{name}:Probe")) as pool, World(pool, stepped=["bo"]) as world:
        assert ask(world, "bo", "importer").result == ask(world, "bo", "pid").result


def test_one_clock_holds_in_every_process_and_thread(pool):
    with World(pool) as world:
        world.tick_ms = 0
        for step_ms in [0, 300_000, -86_400_001]:
            world.advance(step_ms)
            for agent in ["ann", "bob"]:
                assert ask(world, agent, "times").result.id == str({world.now_ms})


def test_barrier_has_both_requests_under_way_at_once(pool):
    os.mkfifo(pool.reaper.folder / "meeting")
    with World(pool) as world:
        calls = [world.begin(name, Send("a", "b", "meet"), hold=True) for name in ["ann", "bob"]]
        for call in calls:
            world.agent(call.agent).release()
        calls = list(map(world.finish, calls))
    assert sorted(call.result.id for call in calls) == ["r", "w"]


def test_killed_agent_is_gone_and_its_name_gets_a_new_process(pool):
    with World(pool) as world:
        process = psutil.Process(int(ask(world, "ann", "pid").result.id))
        world.kill("ann")
        assert not process.is_running()
        assert isinstance(world.history.events[-1], Death)
        assert int(ask(world, "ann", "pid").result.id) != process.pid


def test_the_frozen_clock_has_the_local_time_of_its_zone(monkeypatch):
    with pool_of("Probe", monkeypatch, TZ="XXX-3") as pool, World(pool) as world:
        assert ask(world, "ann", "local").result.id == "(15, 15, True, 12)"


def test_a_killed_agents_children_are_gone_too(pool):
    with World(pool) as world:
        ask(world, "ann", "child")
        world.kill("ann")
        with (world.folder / "lock").open() as lock:
            assert fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB) is None


def test_an_exception_is_never_a_refusal(pool):
    with World(pool) as world:
        refused, broken = ask(world, "ann", "refusal"), ask(world, "ann", "bug")
    assert (refused.refusal, refused.error) == ("full", None)
    assert (broken.refusal, broken.error) == (None, "ZeroDivisionError: division by zero")


def test_misspelt_parameter_is_named_at_the_handshake(monkeypatch):
    with pool_of("Misspelt", monkeypatch) as pool, pytest.raises(BackendError) as error:
        pool.take()
    assert "send() takes `too`, but that request has only: sender, to," in error.value.stderr
