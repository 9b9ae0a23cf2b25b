import contextlib
import multiprocessing
import os
import signal
import sys

import pytest

from mailwright import open_mailbox, open_store
from mailwright.sessions import Sessions, open_sessions
from postgres_proxies import FaultyProxy
from session_support import PATIENCE_SECONDS


@pytest.fixture
def sessions(configure):
    with open_sessions() as opened:
        yield opened


@pytest.fixture
def impatient(monkeypatch):
    """Shortens the deadline, here and in child processes."""
    monkeypatch.setenv("MAILWRIGHT_TIMEOUT_SECONDS", "0.3")


class Forked:
    """A child process that runs a function, and sends back its result or its error."""

    def __init__(self, function):
        self._results, theirs = multiprocessing.Pipe()
        self.pid = os.fork()
        if not self.pid:
            try:
                result = function()
            except BaseException as error:
                result = error
            finally:
                sys.setprofile(None)
                theirs.send(result)
                os._exit(0)
        theirs.close()

    def has_stopped(self):
        """Wait until it stops or ends."""
        state = os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        return state.si_code == os.CLD_STOPPED

    def result(self):
        """Let it go on to its end. None if it was killed."""
        os.kill(self.pid, signal.SIGCONT)
        assert self._results.poll(PATIENCE_SECONDS), "it hangs"
        with contextlib.suppress(EOFError):
            if isinstance(result := self._results.recv(), BaseException):
                raise result
            return result
        return None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)
        self._results.close()


@pytest.fixture
def forked():
    return Forked


@pytest.fixture
def stall(configure, store_setting, folder):
    """Starts a process that is stopped, as by Ctrl-Z, while it has locked `chat` or `sessions`."""

    def stop(*_):
        os.kill(os.getpid(), signal.SIGSTOP)
        return True

    def in_mailbox():
        with open_mailbox() as mailbox, mailbox.claim("chat", fits=stop) as claim:
            return len(claim)

    def in_sessions():
        store = open_store(store_setting, folder)
        Sessions(store, clock=lambda: stop() and store.now()).overview()

    with contextlib.ExitStack() as stack:

        def start(what):
            child = stack.enter_context(Forked(in_mailbox if what == "chat" else in_sessions))
            assert child.has_stopped()
            return child

        yield start


@pytest.fixture
def proxy(postgres_server):
    with FaultyProxy(postgres_server) as started:
        yield started
