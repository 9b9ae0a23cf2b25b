"""What the tests of races share."""

import contextlib
import os
import sys
from unittest import mock

import pytest

from mailwright_sim.process.backend import Backend
from mailwright_sim.process.pool import Pool
from project import SUPPORT

ENVIRONMENT = {"PYTHONPATH": str(SUPPORT)}

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="stepping needs Linux")


@contextlib.contextmanager
def pool_of(name, **options):
    """A pool of one of `race_backends`. It has to be steppable in CI."""
    backend = Backend.python(f"race_backends:{name}", options, fork_safe=True)
    with mock.patch.dict(os.environ, ENVIRONMENT), Pool(backend) as pool:
        if pool.why_no_stepping and "MAILWRIGHT_NO_STEPPING" not in os.environ:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(pool.why_no_stepping)
        yield pool
