"""Makes a store's tables on first use, and checks their format."""

from mailwright._stores.postgres.client.address import Address
from mailwright._stores.postgres.client.connection import Connection
from mailwright._stores.sql.database import FORMAT, SCHEMA, check_format

_TABLES = SCHEMA.format(
    serial="BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY", time="TIMESTAMPTZ"
)
_FORMAT = f"CREATE TABLE format (version INTEGER NOT NULL); INSERT INTO format VALUES ({FORMAT})"


def turn_to(connection: Connection, address: Address) -> None:
    """Have this connection's statements work on that store."""
    name, lock = f'"{address.schema}"', address.key(".schema")
    look = f"""
        SELECT set_config('search_path', '{name}', false),
            to_regnamespace('{name}') IS NOT NULL, to_regclass('{name}.format') IS NOT NULL
    """
    [(_, has_schema, has_tables)] = connection.script(look)
    if not has_tables:
        # Not a transaction's lock: only a transaction begun after the wait sees a rival's tables.
        connection.script(f"SELECT pg_advisory_lock({lock})")
        [(_, has_schema, has_tables)] = connection.script(look)
        if not has_tables:
            # IF NOT EXISTS would demand a right that the owner of a ready-made schema may lack.
            create = "" if has_schema else f"CREATE SCHEMA {name};"
            connection.script(f"{create} {_TABLES} {_FORMAT}")
        connection.script(f"SELECT pg_advisory_unlock({lock})")
    for (version,) in connection.script("SELECT version FROM format"):
        check_format(version, str(address))
    connection.turned_to = address
