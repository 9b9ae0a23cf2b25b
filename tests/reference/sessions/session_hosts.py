"""Programs that tests run as separate processes. They share only the store."""

import sys
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

from mailwright import Refused, open_store
from mailwright._common.config import load_config
from mailwright._stores.registry import STORES
from mailwright.sessions import Sessions, open_sessions


def say(text):
    print(text, flush=True)


def open_on(clock):
    config = load_config(STORES)
    return Sessions(open_store(config.store, config.directory), clock=clock)


def host(sessions, key):
    session = sessions.register(key, name=key, agent="bot", workspace="main")
    sessions.connect(key)
    return session


def busy(key):
    """Stays in a turn until it is given the answer."""
    session = host(open_sessions(), key)
    session.begin_turn("Do something long.")
    say("running")
    session.settle(input())
    input()


def relay(key, target, clock_file, pause_seconds):
    """Meets every message with a fresh one to `target`, and prints the first refusal."""
    clock = Path(clock_file)
    session = host(open_on(lambda: datetime.fromtimestamp(clock.stat().st_size, UTC)), key)
    say("ready")
    while session.wait():
        session.acknowledge(session.wake().ids)
        with clock.open("a") as file:
            file.write("." * int(pause_seconds))
        try:
            session.tools["send_session_message"]({"target": target, "text": uuid.uuid4().hex})
        except Refused as refused:
            say(refused.refusal)
        session.settle()


def burst(key, now, *targets):
    """At the word, sends once to each target, and prints what became of each send."""
    verbs = open_on(lambda: datetime.fromisoformat(now)).verbs(key)
    verbs.list_sessions()
    say("ready")
    input()
    outcomes = []
    for target in targets:
        try:
            outcomes.append(verbs.send(target, uuid.uuid4().hex) and "accepted")
        except Refused as refused:
            outcomes.append(refused.refusal)
    say(" ".join(outcomes))


def settler(key):
    """For each time that it reads, ends its turn then, and prints the ids that it gets."""
    now = datetime.fromisoformat(input())
    session = host(open_on(lambda: now), key)
    session.begin_turn()
    say("running")
    for line in sys.stdin:
        now = datetime.fromisoformat(line.strip())
        session.settle()
        ids = session.begin_turn().ids
        session.acknowledge(ids)
        say(" ".join(ids))


def expirer():
    """For each time that it reads, looks at the store one millisecond later."""
    now = None
    sessions = open_on(lambda: now + timedelta(milliseconds=1))
    say("ready")
    for line in sys.stdin:
        now = datetime.fromisoformat(line.strip())
        sessions.overview()
        say("done")


def starter(key, agent):
    """Starts a session and exits at once."""
    session = host(open_sessions(), key)
    say(session.tools["start_session"]({"agent": agent, "task": "from a host that has gone"}))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
