"""What the two database backends share."""

from abc import ABC

from mailwright._stores.sql.database import Database, transaction
from mailwright.backend._mail import Backend

_EDITS = {
    "no-taint": "taint = NULL",
    "half-taint": """taint = '{"private": false}'""",
    "mistyped-taint": """taint = '{"private": 0, "untrusted": 0}'""",
    "garbage": "body = '{garbage', sender = '{garbage'",
    # A row has one recipient, which is where it is. So only its id can point elsewhere.
    "redirect": "id = '../escaped'",
}


class SqlBackend(Backend, ABC):
    """Damages records with SQL. A subclass sets `database` when it opens its store."""

    database: Database

    def tamper(self, recipient: str, id: str, damage: str) -> None:
        edit = f"UPDATE messages SET {_EDITS[damage]} WHERE recipient = ?1 AND id = ?2"
        with transaction(self.database, recipient, durable=False):
            self.database.write(edit, (recipient, id))
            self.database.commit()
