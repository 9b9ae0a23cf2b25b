"""Different texts that a backend may take for equal, and characters that straddle a buffer."""

import itertools
from collections.abc import Iterator

from mailwright_conformance import limits
from mailwright_conformance.workloads.player import Player
from mailwright_conformance.workloads.tours.tour import (
    RECEIVER,
    SENDER,
    Tour,
    add_session,
    message,
    receive_all,
    send,
    within,
)
from mailwright_sim import protocol as p

_ALIKE = [
    ("go now", "Go now", "go  now", "go\tnow", "gonow", "now go"),
    ("ready", "ready.", "read", "ready?"),
    ("1", "1.0", "01", "1e0", "true"),
    ("0", "0.0", "false", "null", "None", "[]", "{}", '""'),  # Each is nothing in some language.
    ("a%", "ab", "a_", "a*", "a.", "a%25"),
    ("Aa", "BB", "Ab", "BA", "aA"),  # Equal under the hashes that multiply by 31 or 33, or add.
]
_ALIKE_BEYOND_ASCII = [
    ("done", "done ", " done", "done\n", "done\u200b", "\ufeffdone"),
    ("a\nb", "a\r\nb", "a\rb", "a\\nb", "a b"),
    ("caf\u00e9", "cafe\u0301", "cafe", "caf?", "caf\u00e8"),
    ("\ufb01x \u00df", "fix ss", "\uff46ix ss"),
    ("\U0001f44d", "\U0001f44e", "\ufffd"),
]
COLLISIONS = [
    ("05ea2f13322884d0", "1d8f11e6301a4af7"),  # CRC-32
    ("7eceb48366d8b1b8", "09fcce167bd9d555"),  # Adler-32
    ("287e65763435a603", "d01e342b0437f040"),  # MD5
    ("4672c41565eb5078", "b7ab1c3af15e7bff"),  # SHA-1
    ("fbf46388a1cb3274", "025a50cc6ce6d0d7"),  # SHA-256
]
"""Texts whose checksums have the same first 32 bits."""
_ALIKE_NAMES = ["a", "a-b", "a_b", "a-b-c", "ab", "a1", "a10"]
_ODD_NAMES = [
    *_ALIKE_NAMES,
    *("1", "01", "1e0", "-", "_"),
    *("null", "__proto__", "constructor", "con", "tmp", "new", "lock", "sessions"),
]
_WIDE_CHARACTERS = "\u00e9\u20ac\U0001f4ec"
_LONG_WHEN_ESCAPED = '\x01"'
_LARGEST_BODY_BYTES = 1 << 16


def _groups(player: Player, size_bytes: int) -> Iterator[tuple[str, ...]]:
    yield from _ALIKE + COLLISIONS
    ends = "x" * (size_bytes // 2 - 1)
    yield ends + "xx" + ends, ends + "xy" + ends, ends + "x" + ends + "y", "y" + ends + "x" + ends
    if player.can("text.exact"):
        yield from _ALIKE_BEYOND_ASCII
        yield tuple(character * size_bytes for character in _LONG_WHEN_ESCAPED)
        for character in _WIDE_CHARACTERS:
            width = len(character.encode())
            yield tuple("x" * n + character * ((size_bytes - n) // width) for n in range(width))


def _alike_bodies(player: Player) -> None:
    for group in _groups(player, within(player, "max_body_bytes", _LARGEST_BODY_BYTES)):
        for body in group:
            send(player, body)
        player.offer(SENDER, p.ListMail("chat"))
        receive_all(player)


def _alike_fields(player: Player) -> None:
    """Messages whose fields are equal once they are joined, with or without a separator."""
    earlier = send(player, "earlier", to="other")
    for glue in ("", "-", "_"):
        send(player, "z", to="c", sender=f"a{glue}b")
        send(player, "z", to=f"b{glue}c", sender="a")
        send(player, f"b{glue}z", to="c", sender="a")
    for glue in ("", " ", "|", ":", "\n") if earlier else ():
        send(player, f"re{glue}{earlier}")
        send(player, f"{earlier}{glue}re")
    send(player, "re", reply_to=earlier)
    send(player, "re")


def _odd_names(player: Player) -> None:
    """Each mailbox is once claimed before its look-alikes are, and once after."""
    names = _ODD_NAMES if player.can("address.name") else _ALIKE_NAMES
    for order in (names, names[::-1]):
        for name in names:
            send(player, "the same", to=name, sender=name)
            send(player, "the same", sender=name)
        for name in (*order, "chat"):
            player.offer(SENDER, p.ListMail(name))
            receive_all(player, name)


def _alike_texts(player: Player) -> None:
    add_session(player, "bo", RECEIVER)
    for number, group in enumerate(_groups(player, limits.MESSAGE_BYTES)):
        sender = add_session(player, f"s{number}")
        for text in group:
            message(player, sender, "bo", text)
        player.begin("bo")


def _odd_keys(player: Player) -> None:
    """Names and workspaces are alike too, and so are the keys of two pairs once they are joined."""
    names = ["api", "API", "api ", "ap_", "ap%", "a.i", "caf\u00e9", "cafe\u0301", 'it\'s "me"']
    workspaces = ["main", "Main", "main2", "ma_n"]
    hub = add_session(player, "hub", RECEIVER)
    for key, name, workspace in zip(
        _ODD_NAMES, itertools.cycle(names), itertools.cycle(workspaces)
    ):
        add_session(player, key, name=name, workspace=workspace)
        message(player, key, hub, "the same")
        player.offer(SENDER, p.ListSessions(key))
        if player.can("reach.mention"):
            player.begin(hub, f"ask @session[{name}]")
    for glue in ("", "-", "_"):
        for source, target in ((f"x{glue}y", "z"), ("x", f"y{glue}z")):
            for key in {source, target} - player.tracker.sessions.keys():
                add_session(player, key)
            for number in range(limits.BREAKER_MESSAGES // 2 + 1):
                message(player, source, target, f"note {number}")


MAILBOX = [Tour(_alike_bodies), Tour(_alike_fields), Tour(_odd_names)]
SESSIONS = [Tour(_alike_texts), Tour(_odd_keys)]
