"""Follows docs/check/tutorial.md, with the page's own code and commands, against a real Redis."""

import re
import shlex
import subprocess
import tempfile
from pathlib import Path

import pytest
import redis

from project import DOCS

PAGE = (DOCS / "check/tutorial.md").read_text(encoding="utf-8")
EXAMPLE = (DOCS / "examples/redis/redis_mailbox.py").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```$", PAGE, re.DOTALL | re.MULTILINE)


def lines_of(code):
    return [line for line in code.splitlines() if line]


*COMMON_CODE, RACY_UPDATE, FIXED_UPDATE = blocks("python")
START_SERVER, FAILING_CHECK, PASSING_CHECK, _ = map(shlex.split, blocks("sh"))
GATE = shlex.split(re.search(r"run: >-\n(.*?)\n +- ", *blocks("yaml"), re.DOTALL)[1])


@pytest.fixture
def folder(program):
    """The reader's folder, with the server running. `tmp_path` can be too long for a socket."""
    command = [program("redis-server"), *START_SERVER[1:], "--daemonize", "no"]
    with (
        tempfile.TemporaryDirectory() as name,
        subprocess.Popen(command, cwd=name, stdout=subprocess.PIPE, text=True) as server,
    ):
        try:
            assert any("ready to accept connections" in line.lower() for line in server.stdout)
            yield Path(name)
        finally:
            server.kill()


def test_the_page_builds_the_example():
    assert lines_of("".join([*COMMON_CODE, FIXED_UPDATE])) == lines_of(EXAMPLE)


def test_the_first_draft_fails_as_the_page_shows(mailwright, folder):
    (folder / "redis_mailbox.py").write_text("".join([*COMMON_CODE, RACY_UPDATE]))

    done = mailwright(*FAILING_CHECK[1:], cwd=folder)

    assert done.returncode == 1, done.stdout + done.stderr
    heading, *_, outcome = lines_of(*blocks("text"))
    assert heading in done.stdout
    assert outcome in done.stdout


def test_the_example_passes_the_gate_and_leaves_no_key(mailwright, folder):
    (folder / "redis_mailbox.py").write_text(EXAMPLE)
    assert GATE[: len(PASSING_CHECK)] == PASSING_CHECK

    done = mailwright(*GATE[1:], cwd=folder)

    assert done.returncode == 0, done.stdout + done.stderr
    assert (folder / "report/index.html").exists()
    with redis.Redis(unix_socket_path=str(folder / "redis.sock")) as server:
        assert server.keys() == []
