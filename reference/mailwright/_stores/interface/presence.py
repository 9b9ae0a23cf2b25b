"""How a store tells whether a process is alive."""

from typing import Protocol


class Presence(Protocol):
    """A sign that a process is alive. It ends with the process or its connection, not by timer.

    Any process can test it by giving its `token` to `Store.is_present`.
    """

    @property
    def token(self) -> str: ...

    @property
    def ended(self) -> bool:
        """True once it is closed or its connection is lost, and in a forked child."""

    def close(self) -> None:
        """End it. This never fails and may be repeated. In a forked child it does nothing."""
