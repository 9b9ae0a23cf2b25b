"""The store's top folder, and the record of its format."""

import os
import stat
from pathlib import Path

from mailwright._common.errors import StoreError
from mailwright._common.system import disk
from mailwright._stores.files.fence import FileFence

FORMAT = 1


class Root:
    """The top folder. Call `check` before a read, and `prepare` before a write."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.fence = FileFence(path)
        self._checked = False
        self._prepared = False

    def check(self) -> None:
        """Raise if a later release wrote the store. Only the first call reads the disk."""
        if self._checked:
            return
        version = disk.read_all(record := f"{self.path}/.format").strip()
        if version and not version.isdigit():
            raise StoreError(f"{record} should hold the number of the store's format")
        if version and int(version) > FORMAT:
            raise StoreError(
                f"the store in {self.path} has format {int(version)}, "
                f"and this release reads up to {FORMAT}: upgrade mailwright"
            )
        self._prepared = bool(version)
        self._checked = True

    def prepare(self) -> None:
        """Make the folder and its `.format` file, unless they exist."""
        self.check()
        if self._prepared:
            return
        disk.make_folder(self.path)
        # Leave the permissions of a folder that holds other things, or is shared like /tmp.
        if not disk.list_folder(self.path) and not self.path.stat().st_mode & stat.S_ISVTX:
            self.path.chmod(0o700)
        # Every first opener writes the same bytes, and an empty record counts as none.
        record = disk.open_private(self.path / ".format", os.O_WRONLY)
        try:
            disk.write_all(record, b"%d\n" % FORMAT)
        finally:
            os.close(record)
        self._prepared = True
