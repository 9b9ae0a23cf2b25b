"""Tells whether a person typed this command, or a script or agent ran it.

Only what a person typed counts as free of taint, and as human input.
"""

import os

JOB_VARIABLE = "MAILWRIGHT_AS"
SESSION_VARIABLE = "MAILWRIGHT_SESSION"
AGENT_VARIABLES = (
    JOB_VARIABLE,
    SESSION_VARIABLE,
    "AGENT",
    "AI_AGENT",
    "CLAUDECODE",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLINE_ACTIVE",
    "CODEX_CI",
    "CODEX_SANDBOX",
    "CODEX_THREAD_ID",
    "CURSOR_AGENT",
    "GEMINI_CLI",
    "GOOSE_TERMINAL",
    "OPENCODE",
)


def why_not_typed() -> str | None:
    """Why this command does not count as typed by a person, or None if it does.

    A script inherits its terminal, so having one proves little. An interactive shell also makes
    each command the leader of the foreground process group, while it leads the session itself.
    """
    for variable in AGENT_VARIABLES:
        if os.environ.get(variable):
            return f"${variable} shows that an agent started this shell"
    try:
        foreground_group = os.tcgetpgrp(0)
    except OSError:
        return "standard input is not your terminal"
    if foreground_group != os.getpid() or os.getsid(0) == os.getpid():
        return "a script or program ran this command, not an interactive shell"
    return None


def job_producer() -> str | None:
    """The producer's name, if this process is part of a job that `mailwright run` started."""
    return os.environ.get(JOB_VARIABLE) or None


def typed_by_person() -> bool:
    return why_not_typed() is None
