"""The `Fence` of both SQL stores: a table that each transaction reads as it begins."""

from mailwright._stores.sql.database import Database, transaction


class SqlFence:
    """`wait_for_writers` is a statement that does so, if taking one lock does not."""

    def __init__(self, database: Database, wait_for_writers: str | None = None) -> None:
        self._database = database
        self._wait_for_writers = wait_for_writers

    def read(self) -> str | None:
        found = self._database.read("SELECT note FROM fence")
        return str(found[0][0]) if found else None

    def put_up(self, note: str) -> None:
        self._database.passes_fence = True
        with transaction(self._database, ".fence", durable=True):
            if self._wait_for_writers:
                self._database.write(self._wait_for_writers, ())
            self._database.write("DELETE FROM fence", ())
            self._database.write("INSERT INTO fence VALUES (?1)", (note,))
            self._database.commit()

    def take_down(self) -> None:
        self._database.passes_fence = True
        with transaction(self._database, ".fence", durable=True):
            self._database.write("DELETE FROM fence", ())
            self._database.commit()
