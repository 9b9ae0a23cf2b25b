"""How a store tells whether a process is alive."""

from typing import Protocol


class Presence(Protocol):
    """A sign of life that ends, with no timer, when its process or connection does."""

    @property
    def token(self) -> str: ...

    @property
    def ended(self) -> bool:
        """True once it is closed or its connection is lost, and in a forked child."""

    def close(self) -> None:
        """Never fails, may be repeated, and in a forked child leaves the parent's alone."""
