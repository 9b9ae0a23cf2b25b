"""`mailwright mcp`. The SDK is slow to import, so only the server's own module loads it."""

import contextlib
import importlib.util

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
        raise MailwrightError("the MCP server needs its extra: pip install 'mailwright[mcp]'")
    console.check_stdout()
    config = console.load_config()
    enabled = config.settings.enabled
    if not enabled:
        console.warn(
            "messages are off, so no tool is offered: `mailwright features enable messages`"
        )
    job = _person.enclosing_run() or _run_of_an_ancestor()
    with from_config(config) as mailbox:
        run = mailbox.run(job or name, scheduled=bool(job), tracks_taint=False, listed=enabled)
        for warning in run.warnings:
            console.warn(warning)
        from mailwright._cli.mcp_server import MailServer

        MailServer(mailbox, run, config.directory).serve()


def _run_of_an_ancestor() -> str | None:
    """Hosts strip a server's environment, but that of the host itself still names the run."""
    import psutil

    for ancestor in psutil.Process().parents():
        with contextlib.suppress(psutil.Error, OSError):
            if name := ancestor.environ().get(_person.RUN_VARIABLE):
                return name
    return None
