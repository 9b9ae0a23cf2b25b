"""Options and argument parsing that several commands share."""

import re

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
as_option = click.option(
    "--as", "name", required=True, metavar="NAME", help="The producer whose mailbox this is."
)


class SendCommand(click.Command):
    """A command whose last argument is a message, which may start with a dash."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """No option's name holds a space, so a text such as "- first item" is the body."""
        bodies = [arg for arg in args if re.match(r"-[^=]*\s", arg)]
        if bodies and "--" not in args:
            args = [*(arg for arg in args if arg not in bodies), "--", *bodies]
        return super().parse_args(ctx, args)
