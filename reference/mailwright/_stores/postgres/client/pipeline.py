"""Sends several prepared statements in one packet.

psycopg's own pipeline mode spends more time in Python than the round trips that it saves on a
fast network, so this drives libpq's through `psycopg.pq`.
"""

import select
from collections.abc import Sequence

import psycopg
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGresult

from mailwright._stores.sql.database import Row

Statement = tuple[str, Row]
COMMIT: Statement = ("COMMIT", ())


class Pipeline:
    """libpq's pipeline mode on one connection, which must be closed after any failure."""

    def __init__(self, connection: psycopg.Connection[Row]) -> None:
        self.may_have_committed = False
        """After a failed exchange, whether its COMMIT may have taken effect."""
        self._libpq = connection.pgconn
        self._values = Transformer(connection)
        self._names: dict[str, bytes] = {}
        self._socket = select.poll()

    def exchange(self, statements: Sequence[Statement]) -> list[Row]:
        """Send the statements together, and return the last one's rows."""
        self.may_have_committed = False
        self._libpq.enter_pipeline_mode()
        answers_to_commit = answers = 0
        for statement in statements:
            answers += self._queue(*statement)
            if statement is COMMIT:
                self.may_have_committed, answers_to_commit = True, answers
        self._libpq.pipeline_sync()
        while self._libpq.flush():
            self._wait(select.POLLIN | select.POLLOUT)
        for number in range(1, answers + 1):
            result = self._next_result()
            if result.status == ExecStatus.FATAL_ERROR:
                error = psycopg.errors.error_from_result(result)
                if error.sqlstate and number < answers_to_commit:
                    self.may_have_committed = False  # The server skips all that follows an error.
                raise error
        self._next_result()  # The end of the pipeline.
        self._libpq.exit_pipeline_mode()
        if not result.ntuples:
            return []
        self._values.set_pgresult(result)
        return self._values.load_rows(0, result.ntuples, tuple)

    def _queue(self, text: str, parameters: Row) -> int:
        """Queue a statement, preparing it if it is new. Returns how many results to expect."""
        is_new = text not in self._names
        if is_new:
            self._names[text] = b"mailwright%d" % len(self._names)
            self._libpq.send_prepare(self._names[text], text.replace("?", "$").encode())
        values = self._values.dump_sequence(parameters, [PyFormat.TEXT] * len(parameters))
        self._libpq.send_query_prepared(self._names[text], values)
        return 1 + is_new

    def _next_result(self) -> PGresult:
        for _ in range(2):  # libpq puts one None between the results of two statements.
            while self._libpq.is_busy():
                self._wait(select.POLLIN)
            if (result := self._libpq.get_result()) is not None:
                return result
        raise psycopg.OperationalError("the server's answer was cut short")

    def _wait(self, events: int) -> None:
        self._socket.register(self._libpq.socket, events)
        self._socket.poll()
        self._libpq.consume_input()
