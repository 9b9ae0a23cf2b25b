"""The reference, with a read that does not store what it has found."""

import shutil
import tempfile
from pathlib import Path

from mailwright._stores.files.store import FileStore
from mailwright.backend._files import FilesBackend
from mailwright.sessions import Sessions


class ReadsTheLedgerFromACopy(FilesBackend):
    def ledger(self):
        with tempfile.TemporaryDirectory() as copy:
            shutil.copytree(self._folder, copy, dirs_exist_ok=True)
            return {"records": list(Sessions(FileStore(Path(copy)), clock=self.clock).ledger())}
