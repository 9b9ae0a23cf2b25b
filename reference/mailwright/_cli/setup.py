"""`mailwright setup`: prints what to paste into a host's settings. It changes nothing."""

import json
import os
import shlex
import shutil
import sys
from pathlib import Path

import click

from mailwright import _config
from mailwright import _rules as rules
from mailwright._cli import agents, console

_HOOK_EVENTS = ("SessionStart", "UserPromptSubmit", "PostToolBatch")


@click.group()
def setup() -> None:
    """Print the configuration that connects an agent to its mailbox."""


@setup.command()
@agents.as_option
def hooks(name: str) -> None:
    """The hooks, for Claude Code's ~/.claude/settings.json."""
    entry = {"hooks": [{"type": "command", "command": shlex.join(_command("hook", name))}]}
    console.say(json.dumps({"hooks": {event: [entry] for event in _HOOK_EVENTS}}, indent=2))


@setup.command()
@agents.as_option
@click.option("--host", type=click.Choice(["claude", "codex", "json"]), default="claude")
def mcp(name: str, host: str) -> None:
    """The command that adds the MCP server to a host, or an `mcpServers` entry as JSON."""
    server = _command("mcp", name)
    if host == "json":
        console.say_json({"mcpServers": {"mailwright": {"command": server[0], "args": server[1:]}}})
    else:
        options = ["--scope", "user", "--transport", "stdio"] if host == "claude" else []
        console.say(shlex.join([host, "mcp", "add", *options, "mailwright", "--", *server]))


@setup.command(context_settings={"allow_interspersed_args": False})
@agents.as_option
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
    """Hosts and cron pass on little of the environment, so this relies on none of it."""
    rules.check_name(name)
    config = console.load_config()
    variables = []
    if os.environ.get("MAILWRIGHT_HOME"):
        variables.append(f"MAILWRIGHT_HOME={config.path.parent}")
    if any(map(os.environ.get, _config.DIR_VARIABLES)):
        variables.append(f"MAILWRIGHT_MESSAGES_DIR={config.directory}")
    script = Path(sys.argv[0]).absolute()
    # -P keeps a project's own files from standing in for the package.
    program = (
        [str(script)] if script.name == "mailwright" else [sys.executable, "-Pm", "mailwright"]
    )
    return [
        *(["/usr/bin/env", *variables] if variables else []),
        *program,
        subcommand,
        "--as",
        name,
    ]
