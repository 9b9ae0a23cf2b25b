"""`mailwright features`: turns messages on or off, and leaves the rest of the config as it is."""

import click

from mailwright._cli import config_file, opening
from mailwright._common.system import console

_feature = click.argument("feature", type=click.Choice(["messages"]))


@click.group(invoke_without_command=True)
@click.pass_context
def features(context: click.Context) -> None:
    """Show whether messages are on, or turn them on or off."""
    if context.invoked_subcommand is None:
        _say_state()


@features.command()
@_feature
def enable(feature: str) -> None:
    """Turn a feature on in the global config."""
    _set_switch(on=True)


@features.command()
@_feature
def disable(feature: str) -> None:
    """Turn a feature off. Stored mail stays."""
    _set_switch(on=False)


def _say_state() -> None:
    config = opening.load_config()
    console.say(f"messages: {'on' if config.settings.enabled else 'off'} ({config.path})")


def _set_switch(*, on: bool) -> None:
    config_file.set_key("enabled", on)
    _say_state()
