"""What a step touches, and so whether its order against another step can matter."""

from collections.abc import Hashable

from msgspec import Struct


class Footprint(Struct, frozen=True, gc=False):
    """`updates` are changes that commute with each other, such as two new names in one folder.

    `waits` marks a lock request that blocks until its holder lets go, which is an update.
    """

    reads: tuple[Hashable, ...] = ()
    writes: tuple[Hashable, ...] = ()
    updates: tuple[Hashable, ...] = ()
    waits: bool = False

    def conflicts(self, other: "Footprint") -> bool:
        mine, its = {*self.reads, *self.writes}, {*other.reads, *other.writes}
        return not (
            mine.isdisjoint(other.writes + other.updates)
            and its.isdisjoint(self.writes + self.updates)
        )


NOTHING = Footprint()
