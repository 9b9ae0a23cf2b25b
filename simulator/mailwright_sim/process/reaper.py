"""Sees to it that no process or file outlives the harness, however the harness ends.

The reaper is a process in a session of its own that reads a pipe from the harness. The kernel
closes that pipe when the harness dies, even by SIGKILL. The reaper then kills what the harness
started and removes the scratch folder. It knows those processes by the ids that it was told, by
descent from them, and by a random mark in their environment, which also finds those that have
daemonized.
"""

import contextlib
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

_SWEEPS = 20


class Reaper:
    """Start children with `environment`, and keep their files in `folder`."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="mailwright-", dir=_fast_disk())).resolve()
        mark = f"MAILWRIGHT_SIM_{secrets.token_hex(8)}"
        self.environment = {**os.environ, mark: "1", "TMPDIR": str(self.folder)}
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__, mark, self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )

    def watch(self, pid: int) -> None:
        assert self._process.stdin
        self._process.stdin.write(b"%d\n" % pid)

    def close(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        self._process.wait()


def kill_tree(root: psutil.Process) -> None:
    """Kill a process and all that descend from it."""
    with contextlib.suppress(psutil.Error):
        for process in [root, *root.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                process.kill()


def _fast_disk() -> str | None:
    in_memory = "/dev/shm"
    return in_memory if "TMPDIR" not in os.environ and os.access(in_memory, os.W_OK) else None


def _marked(mark: str) -> list[psutil.Process]:
    return [p for p in psutil.process_iter(["environ"]) if mark in (p.info["environ"] or ())]


def _stand_guard(mark: str, folder: str) -> None:
    watched = []
    for line in sys.stdin:
        with contextlib.suppress(psutil.Error):
            watched.append(psutil.Process(int(line)))
    for _ in range(_SWEEPS):
        left = [process for process in watched if process.is_running()] + _marked(mark)
        if not left:
            break
        for process in left:
            kill_tree(process)
        watched = []
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _stand_guard(*sys.argv[1:])
