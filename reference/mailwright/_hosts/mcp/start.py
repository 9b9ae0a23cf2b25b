"""Works out which run the MCP server stands for, and starts the server."""

import contextlib
import os

from mailwright._common.config import Config
from mailwright._common.system import console, person
from mailwright._mailbox.mailbox import from_config


def serve(name: str, config: Config) -> None:
    """Serve the mailbox of the producer `name` until standard input closes."""
    enabled = config.settings.enabled
    if not enabled:
        console.warn(
            "messages are off, so no tool is offered: `mailwright features enable messages`"
        )
    job = _inherited(person.RUN_VARIABLE)
    # An agent that a launcher runs has its user's servers, and is not the chat.
    is_delegate = not job and _inherited(person.SESSION_VARIABLE)
    with from_config(config) as mailbox:
        run = mailbox.run(
            job or name,
            scheduled=bool(job),
            inbound="hold" if is_delegate else None,
            tracks_taint=False,
            listed=enabled,
        )
        for warning in run.warnings:
            console.warn(warning)
        from mailwright._hosts.mcp.server import MailServer

        MailServer(mailbox, run, config.directory).serve()


def _inherited(variable: str) -> str | None:
    """Hosts strip a server's environment, but that of the host itself still has the variable."""
    import psutil

    if value := os.environ.get(variable):
        return value
    for ancestor in psutil.Process().parents():
        with contextlib.suppress(psutil.Error, OSError):
            if value := ancestor.environ().get(variable):
                return value
    return None
