"""The planted bug that PLANTED_BUG names, changed in ways that leave the bug as it is."""

import functools
import os
from pathlib import Path

from mailwright_conformance.planted.registry import factories
from mailwright_sim.protocol import REQUESTS


def _buggy():
    return getattr(factories, os.environ["PLANTED_BUG"].replace("-", "_"))()


def declaring():
    """It declares only the rules in PLANTED_RULES."""
    buggy = _buggy()
    buggy.claims = os.environ["PLANTED_RULES"].split()
    return buggy


def padded():
    """It makes `options["steps"]` harmless steps at the start of each request."""
    buggy, store = _buggy(), {}

    def with_padding(real, **fields):
        store.update({key: fields[key] for key in ("folder", "options") if key in fields})
        for _ in range(int(store["options"]["steps"])):
            Path(store["folder"]).stat()
        return real(**fields)

    for op in REQUESTS.keys() - {"hello", "close"}:
        if real := getattr(buggy, op, None):
            wrapper = functools.partial(with_padding, real)
            setattr(buggy, op, functools.update_wrapper(wrapper, real))
    return buggy
