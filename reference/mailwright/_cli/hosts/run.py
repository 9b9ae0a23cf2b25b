"""`mailwright run`: the command that starts a job with its mail."""

import click

from mailwright._cli import opening
from mailwright._cli.options import as_option
from mailwright._hosts.job import run_job


@click.command(context_settings={"allow_interspersed_args": False})
@as_option
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run(name: str, command: tuple[str, ...]) -> int:
    """Run COMMAND with NAME's mail on its standard input. Only exit status 0 confirms the mail."""
    return run_job(command, name, opening.open_mailbox)
