"""What a step touches, and so whether its order against another step can matter."""

from collections.abc import Hashable
from typing import NamedTuple


class Footprint(NamedTuple):
    """`updates` are changes that commute with each other, such as two new names in one folder.

    `waits` marks a lock request that blocks until its holder lets go, which is an update.
    """

    reads: tuple[Hashable, ...] = ()
    writes: tuple[Hashable, ...] = ()
    updates: tuple[Hashable, ...] = ()
    waits: bool = False

    def conflicts(self, other: "Footprint") -> bool:
        return self._disturbs(other) or other._disturbs(self)

    def _disturbs(self, other: "Footprint") -> bool:
        touched = other.reads + other.writes + other.updates
        return any(thing in touched for thing in self.writes) or any(
            thing in other.reads for thing in self.updates
        )


NOTHING = Footprint()
