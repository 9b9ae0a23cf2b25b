"""The file that holds the session tables: a snapshot, then one line for each commit since.

- Whoever calls into this module holds the lock.
- A commit has happened when its whole line is in the file. A torn last line is discarded.
- The file only grows, until a new snapshot replaces it. So a process that keeps the file open and
  remembers how far it has read needs only the lines past that point.
- A new snapshot is due when the commits outweigh the old one, which keeps its cost per commit flat.
"""

import contextlib
import os
from collections import defaultdict
from pathlib import Path

import msgspec
from msgspec import Struct

from mailwright._common.errors import StoreError
from mailwright._common.system import disk
from mailwright._common.system.fork import Descriptor
from mailwright._stores.files.sessions.ledger import Piece

FORMAT = 1
_LEAST_COMMIT_BYTES = 256 * 1024


class Line(Struct, omit_defaults=True):
    """One line of the journal: the header has the first two fields, and a commit the others."""

    format: int = 0
    snapshot_bytes: int = 0
    records: list[tuple[str, str, str | None]] = []
    ledger: list[Piece] = []


_decode = msgspec.json.Decoder(Line).decode


def _encode(line: Line) -> bytes:
    return msgspec.json.encode(line) + b"\n"


class Journal:
    """The journal file, and the state that replaying it gives.

    `tables` has the records, and `pieces` the ledger text committed since the snapshot, by month.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file: Descriptor | None = None
        self.close()

    def close(self) -> None:
        """Forget everything. The next `catch_up` reads the file from its start."""
        if self._file:
            self._file.close()
        self._file = None
        self._inode = self._read_bytes = self._snapshot_bytes = 0
        self.tables: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self.pieces: defaultdict[str, list[Piece]] = defaultdict(list)

    @property
    def is_overgrown(self) -> bool:
        """Whether a new snapshot is due."""
        return self._read_bytes > 2 * self._snapshot_bytes + _LEAST_COMMIT_BYTES

    def catch_up(self) -> tuple[list[Line], list[bytes]]:
        """Apply what others have committed. Returns those lines, and any that are unreadable."""
        size = self._reopen_if_replaced()
        if size == self._read_bytes:
            return [], []
        *whole, torn = _read_range(self._descriptor, self._read_bytes, size).split(b"\n")
        lines, unreadable = [], []
        for text in whole:
            try:
                lines.append(_decode(text))
            except (ValueError, RecursionError):
                unreadable.append(text)
        for line in lines:
            self._apply(line)
        self._read_bytes = size - len(torn)
        if torn:
            os.ftruncate(self._descriptor, self._read_bytes)
        return lines, unreadable

    def commit(self, line: Line) -> None:
        """Append and sync one line. If that fails, the line is cut off again."""
        content = _encode(line)
        try:
            disk.write_all(self._descriptor, content)
            self.sync()
        except OSError:
            with contextlib.suppress(OSError):
                os.ftruncate(self._descriptor, self._read_bytes)
            raise
        self._apply(line)
        self._read_bytes += len(content)

    def sync(self) -> None:
        disk.sync(self._descriptor)

    def write_snapshot(self) -> None:
        """Replace the file with the records alone. Sync the ledger first: pieces are dropped."""
        body = b"".join(
            _encode(Line(records=[(table, key, value)]))
            for table, records in self.tables.items()
            for key, value in records.items()
        )
        disk.replace_file(self.path, _encode(Line(FORMAT, len(body))) + body)

    @property
    def _descriptor(self) -> int:
        assert self._file
        return self._file.fileno()

    def _reopen_if_replaced(self) -> int:
        """Start again if a snapshot has replaced the file. Returns the file's size."""
        try:
            status = self.path.stat()
        except FileNotFoundError:
            status = None
        if not (status and status.st_size):
            self.close()
            self.write_snapshot()
            status = self.path.stat()
        is_same = status.st_ino == self._inode and status.st_size >= self._read_bytes
        if not (is_same and self._file and not self._file.closed):
            self.close()
            self._file = Descriptor(lambda: os.open(self.path, os.O_RDWR | os.O_APPEND))
            self._inode = status.st_ino
            disk.sync_folder(self.path.parent)  # Its writer may have died before syncing.
        return status.st_size

    def _apply(self, line: Line) -> None:
        if line.format > FORMAT:
            raise StoreError(
                f"{self.path} has format {line.format}, "
                f"and this release reads up to {FORMAT}: upgrade mailwright"
            )
        if line.format:
            self._snapshot_bytes = line.snapshot_bytes
        for table, key, value in line.records:
            if value is None:
                self.tables[table].pop(key, None)
            else:
                self.tables[table][key] = value
        for piece in line.ledger:
            earlier = self.pieces[piece.month]
            while earlier and earlier[-1].end > piece.start:  # Someone has shortened the ledger.
                earlier.pop()
            earlier.append(piece)


def _read_range(descriptor: int, start: int, end: int) -> bytes:
    content = os.pread(descriptor, end - start, start)
    if len(content) != end - start:
        raise OSError(f"read {len(content)} bytes of {end - start}")
    return content
