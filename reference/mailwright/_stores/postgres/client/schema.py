"""Makes a store's tables on first use, and checks their format."""

from mailwright._stores.postgres.client.address import Address
from mailwright._stores.postgres.client.connection import Connection
from mailwright._stores.sql.database import FORMAT, SCHEMA, check_format

_TABLES = SCHEMA.format(
    serial="BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY", time="TIMESTAMPTZ"
)
_FORMAT = f"CREATE TABLE format (version INTEGER NOT NULL); INSERT INTO format VALUES ({FORMAT})"


def use_store(connection: Connection, address: Address) -> None:
    """Put a store's schema on the connection's search path, and make its tables if need be."""
    name, lock = f'"{address.schema}"', address.key(".schema")
    probe = f"""
        SELECT set_config('search_path', '{name}', false),
            to_regnamespace('{name}') IS NOT NULL, to_regclass('{name}.format') IS NOT NULL
    """
    [(_, has_schema, has_tables)] = connection.script(probe)
    if not has_tables:
        # A session-level lock: only a transaction begun after the wait sees another's new tables.
        connection.script(f"SELECT pg_advisory_lock({lock})")
        [(_, has_schema, has_tables)] = connection.script(probe)
        if not has_tables:
            # IF NOT EXISTS would demand a right that the owner of a ready-made schema may lack.
            create = "" if has_schema else f"CREATE SCHEMA {name};"
            connection.script(f"{create} {_TABLES} {_FORMAT}")
        connection.script(f"SELECT pg_advisory_unlock({lock})")
    for (version,) in connection.script("SELECT version FROM format"):
        check_format(version, str(address))
    connection.current_store = address
