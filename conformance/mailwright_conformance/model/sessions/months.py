"""Month boundaries, by which the ledger's records are kept and removed."""

from datetime import UTC, datetime, timedelta


def month_ends_ms(now_ms: int) -> int:
    """The first instant of the next month, in UTC."""
    later = datetime.fromtimestamp(now_ms // 1000, UTC).replace(day=28) + timedelta(days=4)
    return int(datetime(later.year, later.month, 1, tzinfo=UTC).timestamp()) * 1000
