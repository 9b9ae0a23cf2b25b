"""Builds the command lines that go into an agent host's settings or a crontab."""

import os
import sys
from pathlib import Path

from mailwright._common.config import DIR_VARIABLES, Config
from mailwright._hosts.supported import HOSTS


def mcp_add_command(host: str, server: list[str]) -> list[str]:
    """The host's own command that registers `server` as an MCP server."""
    return [*HOSTS[host].MCP_ADD_COMMAND, "mailwright", "--", *server]


def own_command(subcommand: str, name: str, config: Config) -> list[str]:
    """`mailwright SUBCOMMAND --as NAME`, spelt out to work in an empty environment, as cron's."""
    variables = []
    if os.environ.get("MAILWRIGHT_HOME"):
        variables.append(f"MAILWRIGHT_HOME={config.path.parent}")
    if any(map(os.environ.get, DIR_VARIABLES)):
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
