"""`mailwright hook`: the command that Claude Code runs on each hook event."""

import click

from mailwright._cli.options import as_option
from mailwright._common.errors import MailwrightError
from mailwright._hosts.hook import deliver


class _NeverBlocking(click.Command):
    """Ends a usage error with status 1. Click's status 2 would block the host's turn."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            raise MailwrightError(error.format_message()) from error


@click.command(cls=_NeverBlocking)
@as_option
def hook(name: str) -> None:
    """Deliver mail as a Claude Code hook. The event comes on standard input."""
    deliver(name)
