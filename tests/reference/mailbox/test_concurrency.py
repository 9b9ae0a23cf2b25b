import asyncio
import contextlib
import errno
import multiprocessing
import os
import select
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from mailwright import Refused
from mailwright._common.system import watch
from project import ROOT

PATIENCE_SECONDS = 60
processes = multiprocessing.get_context("fork")

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")


@pytest.fixture
def sleeper(mailbox, monkeypatch):
    """A run that only its store can wake, and an event that is set once it has found no mail."""
    monkeypatch.setattr("mailwright._mailbox.core.RECHECK_SECONDS", 10 * PATIENCE_SECONDS)
    run, looked = mailbox.run("chat", scheduled=True), threading.Event()
    look = run._sleep_seconds

    def look_and_tell():
        sleep_seconds = look()
        looked.set()
        return sleep_seconds

    monkeypatch.setattr(run, "_sleep_seconds", look_and_tell)
    return run, looked


def wakes(mailbox, run, looked):
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(run.wait, PATIENCE_SECONDS)
        assert looked.wait(PATIENCE_SECONDS)
        mailbox.send("chat", "hi", sender="a")
        return waiting.result(PATIENCE_SECONDS / 2)


def test_a_wait_is_woken_by_mail(each_store, mailbox, sleeper):
    assert wakes(mailbox, *sleeper)


@pytest.mark.skipif(sys.platform != "linux", reason="inotify is Linux's")
def test_with_inotify_used_up_a_wait_looks_only_after_a_change(mailbox, sleeper, monkeypatch):
    def used_up(folder):
        raise OSError(errno.EMFILE, "Too many open files")

    monkeypatch.setattr(watch, "_inotify", used_up)
    assert wakes(mailbox, *sleeper)
    looks = []
    assert not mailbox._core.waiter.wait("quiet", lambda: looks.append(1) or 9, 0.8)
    assert len(looks) <= 3


@pytest.mark.skipif(sys.platform != "linux", reason="inotify is Linux's")
def test_a_closed_watch_leaves_its_instance_to_the_next_and_none_of_its_events(tmp_path):
    def hears_of(folder):
        current.clear()
        watch.ring(folder)
        return bool(select.select([current], [], [], 0)[0])

    old, new = tmp_path / "old", tmp_path / "new"
    for folder in (old, new):
        folder.mkdir()
    earlier = watch.FolderWatch(old)
    instance = earlier._events
    earlier.close()
    with contextlib.closing(watch.FolderWatch(new)) as current:
        earlier.close()
        assert current._events is instance
        assert (hears_of(old), hears_of(new)) == (False, True)


def test_an_idle_wait_sleeps(each_store, mailbox):
    looks = []
    assert not mailbox._core.waiter.wait("chat", lambda: looks.append(1) or 1, 0.1)
    assert len(looks) <= 3


def test_a_run_that_holds_is_not_woken(mailbox):
    mailbox.send("chat", "hi", sender="a")
    assert not mailbox.run("chat").wait(0.01)
    assert mailbox.wait("chat", 0)


def test_waits_under_asyncio(each_store, mailbox, sleeper, statuses):
    run, looked = sleeper

    async def scenario():
        cancelled, woken = (asyncio.create_task(run.wait_async()) for _ in range(2))
        assert await asyncio.to_thread(looked.wait, PATIENCE_SECONDS)
        cancelled.cancel()
        mailbox.send("chat", "hi", sender="a")
        return await asyncio.wait_for(woken, PATIENCE_SECONDS)

    assert asyncio.run(scenario())
    assert statuses() == ["pending"]


def test_threads_share_one_run(each_store, mailbox, configure):
    configure(pending_cap=80)
    run = mailbox.run("chat", scheduled=True)

    def send_and_take(number):
        run.send("chat", str(number))
        with run.claim(limit=2) as claim:
            return [int(delivery.message.body) for delivery in claim]

    with ThreadPoolExecutor(8) as pool:
        taken = [number for some in pool.map(send_and_take, range(80)) for number in some]
    taken += [int(delivery.message.body) for delivery in run.claim()]
    assert sorted(taken) == list(range(80))


def in_child(work):
    child = processes.Process(target=work)
    child.start()
    child.join(PATIENCE_SECONDS)
    child.kill()
    assert child.exitcode == 0


def test_a_forked_child_leaves_its_parents_claim_and_listing(each_store, mailbox, statuses):
    run = mailbox.run("chat", scheduled=True)
    run.send("chat", "from the parent")
    claim = run.claim()

    def child():
        with pytest.raises(Refused, match="does not hold"):
            claim.confirm()
        run.send("chat", "from the child")
        mailbox.close()

    in_child(child)
    assert statuses() == ["claimed", "pending"]
    assert [live.pid for live in mailbox.roster()] == [os.getpid()]
    claim.confirm()


def test_a_claim_dies_with_its_claimer_though_a_child_lives_on(each_store, mailbox, take):
    mailbox.send("chat", "hi", sender="a")
    reader, writer = os.pipe()

    def claim_fork_and_die():
        os.close(writer)
        assert mailbox.claim("chat")
        if os.fork() == 0:
            os.read(reader, 1)
        os._exit(0)

    if (claimer := os.fork()) == 0:
        try:
            claim_fork_and_die()
        finally:
            os._exit(1)
    with os.fdopen(reader), os.fdopen(writer, "w"):
        assert os.waitpid(claimer, 0)[1] == 0
        assert mailbox.wait("chat", PATIENCE_SECONDS)
        assert take() == ["hi"]


def test_no_mail_is_lost_or_doubled_under_random_kills(each_store, store_setting, spawn):
    script = ROOT / "tests/benchmarks/kill_run.py"
    trial = spawn(sys.executable, script, "--messages", 96, "--store", store_setting)
    table, errors = trial.communicate()
    assert trial.returncode == 0, table + errors
    assert "| not confirmed exactly once | 0 |" in table
    assert "| kills | 0 |" not in table
