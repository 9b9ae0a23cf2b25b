import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from mailwright import open_store
from mailwright.sessions import Sessions, open_sessions
from session_support import add


@pytest.fixture(autouse=True)
def configure(home, store_setting):
    """Writes the global config, with the given `[agents.NAME]` tables."""

    def write(**agents):
        lines = ["[messages]", f"store = {json.dumps(store_setting)}"]
        for name, settings in agents.items():
            lines += [f"[agents.{name}]", *(f"{k} = {json.dumps(v)}" for k, v in settings.items())]
        home.mkdir(exist_ok=True)
        (home / "config.toml").write_text("\n".join(lines))

    write()
    return write


class Clock:
    now = datetime(2027, 1, 15, tzinfo=UTC)

    def __call__(self):
        return self.now

    def advance(self, seconds):
        self.now += timedelta(seconds=seconds)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def open_another(store_setting, folder, clock):
    """Opens the store as one more process would, on the test's clock."""
    opened = []

    def open_():
        opened.append(Sessions(open_store(store_setting, folder), clock=clock))
        return opened[-1]

    yield open_
    for each in opened:
        each.close()


@pytest.fixture
def sessions(open_another):
    return open_another()


@pytest.fixture
def ann(sessions):
    return add(sessions, "ann")


@pytest.fixture
def bob(sessions):
    return add(sessions, "bob")


@pytest.fixture
def live():
    """The store on real time, for tests that share it with a command or a runner."""
    with open_sessions() as opened:
        yield opened


@pytest.fixture
def spawn():
    """Starts a function of session_hosts.py in a process of its own."""
    started = []

    def start(*arguments):
        command = [sys.executable, Path(__file__).with_name("session_hosts.py"), *arguments]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        started.append(subprocess.Popen(command, **pipes, text=True, bufsize=1))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()
