"""`mailwright mcp`. The SDK is slow to import, so only the server's own module loads it."""

import contextlib
import importlib.util
import os

import click

from mailwright import _person
from mailwright import _rules as rules
from mailwright._cli import agents, console
from mailwright._errors import MailwrightError
from mailwright._mailbox import from_config


@click.command()
@agents.as_option
def mcp(name: str) -> None:
    """Serve the mailbox's tools to an agent, over MCP on standard input and output."""
    rules.check_name(name)
    if not importlib.util.find_spec("mcp"):
        raise MailwrightError("the MCP server needs the SDK: install mailwright's `mcp` extra")
    console.check_stdout()
    config = console.load_config()
    enabled = config.settings.enabled
    if not enabled:
        console.warn(
            "messages are off, so no tool is offered: `mailwright features enable messages`"
        )
    job = _inherited(_person.RUN_VARIABLE)
    # An agent that a launcher runs has its user's servers, and is not the chat.
    is_delegate = not job and _inherited(_person.SESSION_VARIABLE)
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
        from mailwright._cli.mcp_server import MailServer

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
