"""What `mailwright migrate` and `mailwright repair` have to do for the sessions of a store."""

import os

from mailwright._stores.interface.store import Store
from mailwright.sessions._api.client import StoreClient
from mailwright.sessions._operations import recovery, starting


def prepare_for_switch(store: Store) -> None:
    """Call this on a new store just before it comes into use."""
    with StoreClient(store, store.now, os.urandom).transaction() as tx:
        starting.await_runners(tx)


def repair(store: Store) -> bool:
    """Go on with a store that has stopped for lost commits. False if it has not."""
    if not store.repair(recovery.loss_records()):
        return False
    with StoreClient(store, store.now, os.urandom).transaction():
        return True  # Its upkeep assumes the worst, as would that of any other process.
