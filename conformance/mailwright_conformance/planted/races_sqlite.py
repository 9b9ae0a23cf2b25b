"""A mailbox with a planted race: two receivers can both select a row before either deletes it."""

import sqlite3
from pathlib import Path
from typing import Any, ClassVar

SCHEMA = """
    CREATE TABLE mail (id INTEGER PRIMARY KEY AUTOINCREMENT, recipient, sender, body, reply_to)
"""


class Backend:
    name = "sqlite-select-then-delete"
    claims = ("delivery.once",)
    limits: ClassVar = {"pending_cap": "absent", "max_body_bytes": "absent", "keep": "absent"}

    def setup(self, folder: str) -> None:
        self.open(folder)
        self._database.execute("PRAGMA journal_mode = WAL")
        self._database.execute(SCHEMA)
        self.close()

    def open(self, folder: str) -> None:
        self._database = sqlite3.connect(Path(folder, "mail.db"), isolation_level=None)

    def close(self) -> None:
        self._database.close()

    def send(self, sender: str, to: str, body: str, reply_to: str | None) -> dict[str, Any]:
        insert = "INSERT INTO mail (recipient, sender, body, reply_to) VALUES (?, ?, ?, ?)"
        return {"id": str(self._database.execute(insert, (to, sender, body, reply_to)).lastrowid)}

    def claim(self, recipient: str) -> dict[str, Any]:
        select = "SELECT id, sender, body, reply_to FROM mail WHERE recipient = ? ORDER BY id"
        rows = self._database.execute(select, (recipient,)).fetchall()
        self._database.executemany("DELETE FROM mail WHERE id = ?", [row[:1] for row in rows])
        fields = ("id", "sender", "body", "reply_to")
        messages = [dict(zip(fields, (str(id), *rest), strict=True)) for id, *rest in rows]
        return {"messages": messages}
