"""Tries a fault at every place, or in CI at a seeded sample of them. `tox -e sweeps` tries all."""

import os
import random
import sqlite3
import sys

IS_WHOLE = bool(os.environ.get("WHOLE_SWEEPS"))

_HARMLESS = {"fspath", "getpid", "urandom", "fileno", "get", "fetchall", "register", "closed"}


def sample(places, size):
    places = list(places)
    return places if IS_WHOLE else random.Random(13).sample(places, min(size, len(places)))


def signal_self_at(step, number):
    """Have this process send itself a signal just before its `step`th call to a store.

    Such calls are those into the operating system and SQLite. Returns a list that counts them.
    """
    steps = [0]

    def count(_, event, function):
        if event == "c_call" and function.__name__ not in _HARMLESS:
            owner = getattr(function, "__self__", None)
            if (
                function.__module__ in ("posix", "fcntl")
                or isinstance(owner, sqlite3.Cursor)
                or type(owner).__name__ == "poll"
            ):
                steps[0] += 1
                if steps[0] == step:
                    os.kill(os.getpid(), number)

    sys.setprofile(count)
    return steps
