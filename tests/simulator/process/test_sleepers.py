import os
import subprocess
import sys

import psutil
import pytest

from mailwright_sim.stepping.linux.sleepers import sleeps_until_input
from race_support import on_linux

PROGRAM = "import os, select, signal, threading\n{}\nprint(flush=True)\n{}"
READS = "os.read(0, 1)"


@on_linux
@pytest.mark.parametrize(
    ("before", "waits", "is_sure"),
    [
        ("", READS, True),
        ("threading.Thread(target=signal.pause, daemon=True).start()", READS, False),
        ("signal.signal(signal.SIGALRM, print)", READS, False),
        ("os.fork() or os._exit(len(os.read(0, 1)))", READS, False),
        ("", "select.select([0], [], [], 60)", False),
        ("", "select.select([], [], [], 60)", False),
        ("", "os.read(os.pipe()[0], 1)", False),
    ],
    ids=["plain", "thread", "handler", "child", "timeout", "pause", "another-pipe"],
)
def test_only_a_process_that_cannot_wake_by_itself_is_taken_to_sleep_on(before, waits, is_sure):
    command = [sys.executable, "-c", PROGRAM.format(before, waits)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        while psutil.Process(process.pid).status() != psutil.STATUS_SLEEPING:
            os.sched_yield()
        answer = sleeps_until_input(process.pid, process.stdin.fileno())
        process.kill()
    assert answer == is_sure
