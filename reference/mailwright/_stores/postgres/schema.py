"""Makes a store's tables on first use, and checks their format."""

from mailwright._stores.postgres.address import Address
from mailwright._stores.postgres.connection import Connection
from mailwright._stores.sql.database import FORMAT, SCHEMA, check_format

_TABLES = SCHEMA.format(
    serial="BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY", time="TIMESTAMPTZ"
)
_FORMAT = f"CREATE TABLE format (version INTEGER NOT NULL); INSERT INTO format VALUES ({FORMAT})"
_WHAT_EXISTS = "SELECT to_regnamespace(?1) IS NOT NULL, to_regclass(?1 || '.format') IS NOT NULL"


def prepare(connection: Connection, address: Address) -> None:
    schema = f'"{address.schema}"'
    [(_, has_tables)] = connection.run(_WHAT_EXISTS, schema)
    if not has_tables:
        # Not a transaction's lock: only a transaction begun after the wait sees a rival's tables.
        connection.script(f"SELECT pg_advisory_lock({_lock(address)})")
        [(has_schema, has_tables)] = connection.run(_WHAT_EXISTS, schema)
        if not has_tables:
            # IF NOT EXISTS would demand a right that the owner of a ready-made schema may lack.
            connection.script(
                f"{'' if has_schema else f'CREATE SCHEMA {schema}'}; {_TABLES} {_FORMAT}"
            )
        connection.script(f"SELECT pg_advisory_unlock({_lock(address)})")
    for (version,) in connection.run("SELECT version FROM format"):
        check_format(version, str(address))


def drop(connection: Connection, address: Address) -> None:
    """The lock waits for tables that the server is still making for a process that has died."""
    connection.script(f"SELECT pg_advisory_lock({_lock(address)})")
    connection.script(
        f'DROP SCHEMA IF EXISTS "{address.schema}" CASCADE; '
        f"SELECT pg_advisory_unlock({_lock(address)})"
    )


def _lock(address: Address) -> int:
    return address.key(".schema")
