"""`msg send` from a real terminal and a real shell."""

import os
import pty
import shlex
import sys

import pytest

from mailwright import Taint
from mailwright._common.system import person

TAKE_TERMINAL = "import os, sys; os.login_tty(0); os.execvp(sys.argv[1], sys.argv[1:])"


@pytest.fixture
def in_terminal(mailbox, spawn, monkeypatch, tmp_path):
    """Starts a program on a new terminal, types at it, and gives the taint of what was sent."""
    for variable in person.AGENT_VARIABLES:
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("HISTFILE", str(tmp_path / "history"))
    keyboard, terminal = pty.openpty()

    def start(*program, typed=""):
        os.write(keyboard, typed.encode())
        assert spawn(sys.executable, "-c", TAKE_TERMINAL, *program, stdin=terminal).wait(60) == 0
        [message] = mailbox.messages("chat")
        return message.taint

    yield start
    os.close(keyboard)
    os.close(terminal)


@pytest.fixture
def send(command):
    return shlex.join([*command, "msg", "send", "chat", "hi"])


@pytest.mark.parametrize(
    ("line", "clean"),
    [
        ("{send}", True),
        ("{send} | cat", True),
        ("echo | {send}", False),
        ("{send} </dev/null", False),
        ("{send} & wait", False),
        ("sh script", False),
        ("bash script", False),
        ("CLAUDECODE=1 {send}", False),
    ],
)
def test_only_a_typed_command_is_clean(in_terminal, program, send, tmp_path, line, clean):
    (tmp_path / "script").write_text(f"{send}\n")
    typed = f"{line.format(send=send)}; exit\n"
    taint = in_terminal(program("bash"), "--norc", "--noediting", "-i", typed=typed)
    assert taint == Taint(private=not clean, untrusted=not clean)


def test_a_program_that_lends_a_terminal_is_not_a_person(in_terminal, send):
    assert in_terminal("sh", "-c", f"exec {send}") == Taint(private=True, untrusted=True)
