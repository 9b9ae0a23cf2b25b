"""The file store as a backend."""

import json
from pathlib import Path

from mailwright._common.system import watch  # noqa: F401
from mailwright._stores.files.mail import mailboxes  # noqa: F401
from mailwright._stores.files.sessions import tables  # noqa: F401

# Imported now, so that each process forked from this one starts with them loaded.
from mailwright._stores.files.store import FileStore
from mailwright._stores.interface.store import Store
from mailwright.backend._mail import Backend

_EDITS: dict[str, dict[str, object]] = {
    "half-taint": {"taint": {"private": False}},
    "mistyped-taint": {"taint": {"private": 0, "untrusted": 0}},
    "redirect": {"to": "elsewhere", "id": "../escaped"},
}


class FilesBackend(Backend):
    name = "mailwright (files)"

    def open_store(self, folder: Path, namespace: str, options: dict[str, str]) -> Store:
        self._folder = folder
        return FileStore(folder, self.random)

    def tamper(self, recipient: str, id: str, damage: str) -> None:
        path = self._folder / recipient / f"{id}.json"
        record = json.loads(path.read_bytes()) | _EDITS.get(damage, {})
        if damage == "no-taint":
            del record["taint"]
        path.write_bytes(b"\xff{garbage" if damage == "garbage" else json.dumps(record).encode())
