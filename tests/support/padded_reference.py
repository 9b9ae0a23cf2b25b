"""The planted bug that PADDED_BUG names, with `options["steps"]` harmless steps in each request."""

import functools
import os
from pathlib import Path

from mailwright_conformance.planted.registry import factories
from mailwright_sim.protocol import REQUESTS


def backend():
    buggy = getattr(factories, os.environ["PADDED_BUG"].replace("-", "_"))()
    store = {}

    def padded(real, **fields):
        store.update({key: fields[key] for key in ("folder", "options") if key in fields})
        for _ in range(int(store["options"]["steps"])):
            Path(store["folder"]).stat()
        return real(**fields)

    for op in REQUESTS.keys() - {"hello", "close"}:
        if real := getattr(buggy, op, None):
            setattr(buggy, op, functools.update_wrapper(functools.partial(padded, real), real))
    return buggy
