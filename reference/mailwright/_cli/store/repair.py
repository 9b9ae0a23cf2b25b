"""`mailwright repair`: goes on with a store that has lost changes, assuming the worst of them."""

import contextlib

import click

from mailwright._cli import opening
from mailwright._common.system import console
from mailwright._stores.registry import open_store
from mailwright.sessions import _maintenance


@click.command()
def repair() -> None:
    """Go on with a store that has stopped because it lost changes.

    Every session then counts as private and untrusted, is disconnected, and has its mail set aside.
    A store that has lost nothing is left as it is.
    """
    config = opening.load_config()
    with contextlib.closing(open_store(config.store, config.directory)) as store:
        if not _maintenance.repair(store):
            console.say("The store has lost no changes, and was left as it is.")
            return
    console.say(
        "The store is in use again, without the changes that it lost. Its sessions now count as "
        "private and untrusted, are disconnected, and have their mail set aside: "
        "see `mailwright session list`."
    )
