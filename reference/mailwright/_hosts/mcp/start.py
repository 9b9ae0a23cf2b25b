"""Works out which run the MCP server stands for, and starts the server."""

import contextlib
import os

from mailwright._common import deadline
from mailwright._common.config import Config
from mailwright._common.errors import StoreError
from mailwright._common.system import console, person
from mailwright._mailbox.mailbox import from_config


def serve(name: str, config: Config) -> None:
    """Serve the mailbox of the producer `name` until standard input closes."""
    enabled = config.settings.enabled
    if not enabled:
        console.warn(
            "messages are off, so no tool is offered: `mailwright features enable messages`"
        )
    job_producer = _inherited(person.JOB_VARIABLE)
    # A launched agent inherits its user's MCP servers, but must not take the mail.
    is_child_agent = not job_producer and _inherited(person.SESSION_VARIABLE)
    with from_config(config) as mailbox:
        run = mailbox.run(
            job_producer or name,
            scheduled=bool(job_producer),
            inbound="hold" if is_child_agent else None,
            tracks_taint=False,
            listed=False,
        )
        try:
            with deadline.within(0):
                if enabled:
                    run.join_roster()
        except StoreError as error:  # The server starts all the same, and its tools report it.
            console.warn(str(error))
        for warning in run.warnings:
            console.warn(warning)
        from mailwright._hosts.mcp.server import MailServer

        MailServer(mailbox, run, config.directory, takes_mail=not is_child_agent).serve()


def _inherited(variable: str) -> str | None:
    """A variable from our environment or an ancestor's, since hosts strip a server's."""
    import psutil

    if value := os.environ.get(variable):
        return value
    for ancestor in psutil.Process().parents():
        with contextlib.suppress(psutil.Error, OSError):
            if value := ancestor.environ().get(variable):
                return value
    return None
