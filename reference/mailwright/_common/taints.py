"""Taint: two flags that record what a conversation has read. Once on, a flag stays on."""

from collections.abc import Collection

from msgspec import Struct


class Taint(Struct, frozen=True):
    """Whether a conversation has read private data, and whether it has read untrusted content."""

    private: bool = False
    untrusted: bool = False

    def __or__(self, other: "Taint") -> "Taint":
        return Taint(self.private or other.private, self.untrusted or other.untrusted)

    def __str__(self) -> str:
        flags = [name for name in FLAGS if getattr(self, name)]
        return " and ".join(flags) or "clean"


CLEAN = Taint()
UNKNOWN = Taint(private=True, untrusted=True)

BY_NAME = {
    "clean": CLEAN,
    "private": Taint(private=True),
    "untrusted": Taint(untrusted=True),
    "both": UNKNOWN,
}
FLAGS = ("private", "untrusted")


def name_of(taint: Taint) -> str:
    return next(name for name, named in BY_NAME.items() if named == taint)


def from_names(names: Collection[object]) -> Taint | None:
    """All these taints together, or None if there are none. A name that is damaged is unknown."""
    total = CLEAN
    for name in names:
        total |= BY_NAME.get(str(name), UNKNOWN)
    return total if names else None


def from_record(record: object) -> Taint:
    """Read a stored taint. Anything but a dict with both flags as booleans is unknown."""
    match record:
        case {"private": bool(private), "untrusted": bool(untrusted)}:
            return Taint(private, untrusted)
    return UNKNOWN


def to_record(taint: Taint) -> dict[str, bool]:
    return {"private": taint.private, "untrusted": taint.untrusted}
