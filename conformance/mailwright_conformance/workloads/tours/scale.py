"""Long, deep and wide use, past where pages end, counters grow a digit and caches fill."""

from mailwright_conformance import limits
from mailwright_conformance.workloads.player import AGENTS, Player
from mailwright_conformance.workloads.tours.mailbox_story import MailboxStory
from mailwright_conformance.workloads.tours.session_story import SessionStory
from mailwright_conformance.workloads.tours.timers import interrupt_the_timers
from mailwright_conformance.workloads.tours.tour import (
    RECEIVER,
    SENDER,
    Tour,
    add_session,
    message,
    receive_all,
    restart,
    send,
    within,
)
from mailwright_sim import protocol as p

_MANY, _SOME = 1040, 130
_DEEP = 270
"""For a cap that can be set. A duplicate check often makes a backlog cost its square."""
_BURSTING_SENDERS = 12
_BATCH = 47
"""Its multiples are no round numbers, so each of those falls inside a batch, where order shows."""
_LARGEST_BODY_BYTES = 1 << 16
_NEWCOMER = "newcomer"
"""An agent that knows only what it finds in the store."""


def _longest_name(number: int) -> str:
    return f"{number:n>{limits.NAME_CHARACTERS}}"


def _long_use(player: Player) -> None:
    """Mail of every kind is parked in other mailboxes, and has to outlast the store's upkeep."""
    stories = MailboxStory.begin_one_of_each(player)
    send(player, "claimed", "parked")
    player.offer("holder", p.Claim("parked"))
    parked_ms = player.world.now_ms
    if player.offer(SENDER, p.StartRun("run", "cron")):
        player.offer(SENDER, p.MarkRead("run", private=True))
    batch = within(player, "pending_cap", _BATCH) or 1
    for first in range(0, _MANY, batch):
        for number in (*range(first, first + batch), first):
            send(player, f"note {number}")
        if not first:
            player.offer("holder", p.ListMail("chat"))  # It looks again only when all is over.
        if first <= _MANY // 2 < first + batch:
            restart(player, RECEIVER)
        receive_all(player, agent=AGENTS[first % len(AGENTS)])
    receive_all(player, agent="holder")
    player.senders = [_NEWCOMER]
    player.offer(_NEWCOMER, p.ListMail("parked"))
    if "run" in player.tracker.runs:
        player.offer(SENDER, p.RunTaint("run"))
    for (to, id), holder in list(player.tracker.claims.items()):
        if to == "parked":
            player.offer(holder, p.Confirm(to, id))
    player.wait_until(parked_ms + (player.profile.lease_ms or 0) + 1)
    for story in stories:
        story.use_up()


def _deep_backlog(player: Player) -> None:
    depth = within(player, "pending_cap", _MANY)
    for number in (*range(depth + 1), 0, depth // 2, depth - 1):
        send(player, f"note {number}")
    player.offer(SENDER, p.ListMail("chat"))
    player.offer(SENDER, p.StartRun("run", "chat", inbound="hold"))


def _many_names(player: Player) -> None:
    for name in map(_longest_name, range(_SOME)):
        send(player, "the same", to=name, sender=name)
        send(player, "the same", sender=name)
        if player.can("roster.live"):
            player.offer(AGENTS[len(player.tracker.runs) % len(AGENTS)], p.StartRun(name, name))


def _largest_bodies(player: Player) -> None:
    size = within(player, "max_body_bytes", _LARGEST_BODY_BYTES)
    for number in range(within(player, "pending_cap", 24)):
        send(player, f"{number:x>{size}}")


def _long_conversation(player: Player) -> None:
    """A person prompts each turn and time passes, so that no limit is met."""
    add_session(player, "ann")
    add_session(player, "bo", RECEIVER, mid_turn_input=False)
    for round in range(_MANY // 2 // limits.BUCKET_TOKENS + 2):
        player.begin("bo", "carry on")
        for _ in range(limits.BUCKET_TOKENS - 1):
            message(player, "ann", "bo")
        player.wait(limits.BUCKET_TOKENS * limits.TOKEN_MS)
        if round == 9:
            restart(player, SENDER)
    player.offer(_NEWCOMER, p.ReadSession("ann", "bo"))


def _sessions_through_upkeep(player: Player) -> None:
    """Every state and timer has to outlast a burst of traffic, which may make the store compact."""
    stories = SessionStory.begin_one_of_each(player)

    def burst(_: SessionStory) -> None:
        hub = add_session(player, "hub", RECEIVER, mid_turn_input=False)
        for number in range(_BURSTING_SENDERS):
            player.begin(hub, "carry on")
            sender = add_session(player, f"burst{number}")
            for n in range(limits.BUCKET_TOKENS):
                message(player, sender, hub, f"{n:x>{limits.MESSAGE_BYTES // (n + 1)}}")
        player.senders = [_NEWCOMER]
        player.offer(_NEWCOMER, p.CutOffPairs())
        for story in stories:
            story.look()

    interrupt_the_timers(burst, player)


def _many_sessions(player: Player) -> None:
    """All write to one busy session, and then say the same again. Half of that mail expires."""
    hub = add_session(player, "hub", RECEIVER, mid_turn_input=False)
    keys = [add_session(player, _longest_name(number)) for number in range(_SOME)]
    player.offer(SENDER, p.ListSessions(hub))
    player.begin(hub, f"ask @session[{keys[0]}] and @session[{keys[-1]}]")
    for half in (keys[: _SOME // 8], keys[_SOME // 8 :]):
        player.wait(limits.HOLD_MS // 2 + limits.SECOND_MS)
        for key in (*half, half[0], half[-1]):
            message(player, key, hub, "the same")
    player.wait(limits.HOLD_MS // 2)
    player.next_turn(hub)
    player.begin(keys[0])


def _busy_sender(player: Player) -> None:
    """Its first text is still in the window after all the others. Then it gets all its notices."""
    add_session(player, "ann")
    player.begin("ann", "tell them")
    player.begin(add_session(player, "bo", RECEIVER, mid_turn_input=False))
    for round in range(4):
        for number in (*range(limits.BUCKET_TOKENS - 1), 0):
            message(player, "ann", "bo", f"note {round}.{number}")
        player.wait(limits.BUCKET_TOKENS * limits.TOKEN_MS)
    player.wait(limits.HOLD_MS)
    player.begin("ann")


MAILBOX_LONG = [Tour(_long_use), Tour(_many_names), Tour(_largest_bodies)]
MAILBOX_DEEP = [Tour(_deep_backlog, {"pending_cap": _DEEP, "keep": _DEEP - 10})]
SESSIONS = [
    Tour(_long_conversation),
    Tour(_many_sessions),
    Tour(_busy_sender),
    Tour(_sessions_through_upkeep),
]
