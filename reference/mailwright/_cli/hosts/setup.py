"""`mailwright setup`: prints what to paste into a host's settings. It changes nothing."""

import json
import shlex
import shutil
from pathlib import Path

import click

from mailwright._cli import opening
from mailwright._cli.options import as_option
from mailwright._common.system import console
from mailwright._hosts.setup import mcp_add_command, own_command
from mailwright._hosts.supported import HOSTS, claude
from mailwright._mailbox import rules


@click.group()
def setup() -> None:
    """Print the configuration that connects an agent to its mailbox."""


@setup.command()
@as_option
def hooks(name: str) -> None:
    """The hooks, for Claude Code's ~/.claude/settings.json."""
    console.say(json.dumps(claude.hook_settings(shlex.join(_command("hook", name))), indent=2))


@setup.command()
@as_option
@click.option("--host", type=click.Choice([*HOSTS, "json"]), default="claude")
def mcp(name: str, host: str) -> None:
    """The command that adds the MCP server to a host, or an `mcpServers` entry as JSON."""
    server = _command("mcp", name)
    if host == "json":
        console.say_json({"mcpServers": {"mailwright": {"command": server[0], "args": server[1:]}}})
    else:
        console.say(shlex.join(mcp_add_command(host, server)))


@setup.command(context_settings={"allow_interspersed_args": False})
@as_option
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def cron(name: str, command: tuple[str, ...]) -> None:
    """A crontab line that runs COMMAND at 02:00 each night."""
    if not (program := shutil.which(command[0])):
        raise click.UsageError(f"There is no executable program called {command[0]!r}.")
    line = shlex.join([*_command("run", name), "--", str(Path(program).absolute()), *command[1:]])
    if "\n" in line:
        raise click.UsageError("A crontab line cannot hold a line break: put COMMAND in a script.")
    console.say("0 2 * * * " + line.replace("%", r"\%"))


def _command(subcommand: str, name: str) -> list[str]:
    rules.check_name(name)
    return own_command(subcommand, name, opening.load_config())
