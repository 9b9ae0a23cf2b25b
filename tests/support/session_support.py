import select
import time

import psutil
import pytest

from mailwright import Refused

PATIENCE_SECONDS = 60


def add(sessions, key, connected=True, **settings):
    settings = {"name": key.title(), "agent": "bot", "workspace": "main"} | settings
    session = sessions.register(key, **settings)
    if connected:
        sessions.connect(key)
    return session


def refusal(call, *arguments, **keywords):
    with pytest.raises(Refused) as caught:
        call(*arguments, **keywords)
    return caught.value


def events(sessions, key=None):
    return [record["event"] for record in sessions.ledger(key)]


def row(sessions, key):
    [found] = [each for each in sessions.overview() if each.key == key]
    return found


def next_message(session):
    """Takes a whole turn for the one message that is on its way."""
    assert session.wait(PATIENCE_SECONDS)
    turn = session.wake()
    session.acknowledge(turn.ids)
    session.settle()
    [message] = turn.messages
    return message


def line_from(process):
    """For a process that prints one line and then waits, so that nothing sits in the buffer."""
    assert select.select([process.stdout], [], [], PATIENCE_SECONDS)[0], "it printed nothing"
    return process.stdout.readline().strip()


def until(condition):
    """For what announces itself by no event, such as the end of a process that is not our child."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
