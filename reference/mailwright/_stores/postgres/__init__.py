"""The PostgreSQL store, which several machines can share. It needs the `postgres` extra."""

from importlib.util import find_spec
from random import Random

from mailwright._common.errors import ConfigError
from mailwright._stores.interface.store import Store


def connect(url: str, random: Random | None = None) -> Store:
    """Open the store at a URL. psycopg is imported only here, so that its absence is explained."""
    if not find_spec("psycopg"):
        raise ConfigError("a PostgreSQL store needs psycopg: install mailwright's `postgres` extra")
    from mailwright._stores.postgres.client.address import Address
    from mailwright._stores.postgres.store import PostgresStore

    return PostgresStore(Address(url), random)
