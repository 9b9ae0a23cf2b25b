"""Runs a plan under a pytest of its own, sealed off from the user's project.

That pytest starts in a scratch folder, reads no configuration and no conftest.py, loads no plug-in
unasked, and keeps no cache. It is a child under a reaper, so its workers end when we do.
"""

import contextlib
import os
import subprocess
import sys
from collections.abc import Generator

import msgspec

from mailwright_conformance.results.findings import Outcome
from mailwright_conformance.runner.planning import Plan
from mailwright_sim.process.reaper import Reaper

_CHECKS_PER_WORKER = 8
_MOST_WORKERS = 8


class SuiteCrashed(Exception):
    """pytest or a check failed by a fault of ours. The text is the end of pytest's output."""


def run_sealed(plan: Plan) -> Generator[tuple[str, Outcome], None, None]:
    """Yield each check's name and outcome as it ends."""
    with contextlib.closing(Reaper()) as reaper:
        (reaper.folder / "pytest.ini").write_text("[pytest]\njunit_suite_name = mailwright\n")
        (reaper.folder / "plan.json").write_bytes(msgspec.json.encode(plan))
        (reaper.folder / "none").mkdir()
        environment = {k: v for k, v in reaper.environment.items() if not k.startswith("PYTEST_")}
        output = reaper.folder / "pytest.log"
        with output.open("wb") as log:
            child = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, *_arguments(plan)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=reaper.folder,
                env={**environment, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
                start_new_session=True,
            )
        reaper.watch(child.pid)
        assert child.stdout
        missing = set(plan.checks)
        with child.stdout as lines:
            for line in lines:
                name, outcome = msgspec.json.decode(line, type=tuple[str, Outcome])
                missing.discard(name)
                yield name, outcome
        child.wait()
        if missing:
            raise SuiteCrashed(output.read_text(errors="replace")[-4000:])


def _arguments(plan: Plan) -> list[str]:
    settings = plan.settings
    worthwhile = min(os.cpu_count() or 1, _MOST_WORKERS, len(plan.checks) // _CHECKS_PER_WORKER)
    workers = settings.workers or worthwhile
    return [
        *("none", "-c", "pytest.ini", "--confcutdir=none", "--mailwright-plan=plan.json"),
        *("-p", "mailwright_conformance.pytest_plugin", "-p", "no:cacheprovider"),
        *("--assert=plain", "--capture=no", "--tb=short", "--quiet"),
        *(["-p", "xdist.plugin", f"-n{workers}", "--maxschedchunk=1"] if workers > 1 else []),
        *([f"--junit-xml={settings.junit}"] if settings.junit else []),
    ]


class _Feed:
    """Takes over the child's stdout for outcomes, and leaves pytest its stderr."""

    def __init__(self) -> None:
        self._outcomes = os.fdopen(os.dup(1), "w", buffering=1, encoding="utf-8")
        os.dup2(2, 1)

    def pytest_runtest_logreport(self, report: object) -> None:
        if line := getattr(report, "mailwright", None):
            print(line, file=self._outcomes)


if __name__ == "__main__":
    import pytest

    sys.exit(pytest.main(sys.argv[1:], plugins=[_Feed()]))
