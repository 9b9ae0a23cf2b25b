"""The fence that stops all writes to a store while, and after, its contents move to another."""

from typing import Protocol

from mailwright._common.errors import StoreError


class Fenced(StoreError):
    """A write met the fence. It may be repeated, here or in the store that took over."""

    def __init__(self) -> None:
        super().__init__(
            "`mailwright migrate` has closed this store to writes: use the store that it moved to, "
            "or run it again if it was cut short; nothing was changed"
        )


class Fence(Protocol):
    """While it is up, entering a transaction or adding taint raises `Fenced`.

    The exception is the `Store` object that put it up.
    """

    def read(self) -> str | None:
        """The note on the fence, or None if it is down."""

    def put_up(self, note: str) -> None:
        """Durably put it up or change its note. Returns when writes under way have ended."""

    def take_down(self) -> None: ...
