"""The PostgreSQL store. psycopg is an extra, so nothing that needs it is imported up here."""

from importlib.util import find_spec
from random import Random

from mailwright._common.errors import ConfigError
from mailwright._stores.interface.store import Store


def connect(url: str, random: Random | None = None) -> Store:
    if not find_spec("psycopg"):
        raise ConfigError("a PostgreSQL store needs psycopg: install mailwright's `postgres` extra")
    from mailwright._stores.postgres.client.address import Address
    from mailwright._stores.postgres.store import PostgresStore

    return PostgresStore(Address(url), random)
