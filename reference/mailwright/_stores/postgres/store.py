"""The parts of the PostgreSQL store, put together."""

from datetime import datetime
from random import Random

from mailwright._stores.interface.presence import Presence
from mailwright._stores.interface.store import Watch
from mailwright._stores.postgres.client.address import Address
from mailwright._stores.postgres.client.pool import Pool
from mailwright._stores.postgres.database import PostgresDatabase
from mailwright._stores.postgres.presence import Presences
from mailwright._stores.postgres.watch import ChannelWatch
from mailwright._stores.sql.mail import SqlMail
from mailwright._stores.sql.rows import parse_time
from mailwright._stores.sql.tables import SqlTables


class PostgresStore:
    """A store in one schema. It connects on first use, and never closes a `pool` it is given."""

    def __init__(
        self, address: Address, random: Random | None = None, pool: Pool | None = None
    ) -> None:
        self.address = address
        self._own_pool = Pool()
        pool = pool or self._own_pool
        self.database = PostgresDatabase(address, pool)
        self.mail = SqlMail(self.database, self)
        self.tables = SqlTables(self.database)
        self._presences = Presences(address, pool, self.database, random)

    def now(self) -> datetime:
        return parse_time(self.database.read("SELECT clock_timestamp()")[0][0])

    def presence(self) -> Presence:
        return self._presences.create()

    def is_present(self, token: str) -> bool:
        return self._presences.is_present(token)

    def watch(self, channel: str) -> Watch:
        return ChannelWatch(self.address, channel)

    def close(self) -> None:
        self._presences.close()
        self._own_pool.close()
