"""`mailwright mcp`: the command that an agent host starts as its MCP server."""

import importlib.util

import click

from mailwright._cli import opening
from mailwright._cli.options import as_option
from mailwright._common.errors import MailwrightError
from mailwright._common.system import console
from mailwright._hosts.mcp.start import serve
from mailwright._mailbox import rules


@click.command()
@as_option
def mcp(name: str) -> None:
    """Serve the mailbox's tools to an agent, over MCP on standard input and output."""
    rules.check_name(name)
    if not importlib.util.find_spec("mcp"):
        raise MailwrightError("the MCP server needs the SDK: install mailwright's `mcp` extra")
    console.check_stdout()
    serve(name, opening.load_config())
