"""`mailwright migrate`: moves everything to another store, and switches the config to it."""

import click

from mailwright._cli import config_file, opening
from mailwright._common.system import console
from mailwright._mailbox.notices import count
from mailwright._stores.interface.store import Store
from mailwright._stores.moving import migration
from mailwright._stores.registry import STORES, without_password
from mailwright.sessions import _maintenance


@click.command()
@click.argument("store")
def migrate(store: str) -> None:
    """Move mail, taint, sessions and the ledger to STORE: files, sqlite or a PostgreSQL URL.

    The config is switched once the copy has been checked. Other processes wait meanwhile, and then
    follow. If this is interrupted, the old store stays in use: just run it again.
    """
    if not STORES.test(store):
        raise click.UsageError(f"STORE must be {STORES.description}.")

    def switch(new: Store) -> None:
        _maintenance.prepare_for_switch(new)
        config_file.set_key("store", store)

    config = opening.load_config()
    moved = migration.migrate(config, store, switch)
    if moved is None:
        console.say(f"The store is {without_password(store)} already.")
        return
    for description in moved.left_behind:
        console.warn(f"left in the old store: {description}")
    sizes = {
        "message": sum(map(len, moved.mail.values())),
        "conversation": len(moved.taints),
        "session": sum(table == "sessions" for table, _ in moved.records),
        "ledger line": sum(map(len, moved.ledger.values())),
    }
    console.say(
        f"Moved {', '.join(count(number, noun) for noun, number in sizes.items())} "
        f"to {without_password(store)}, and switched {config.path}.\n"
        f"The old store ({without_password(config.store)}) keeps its copy, and is closed to writes."
    )
