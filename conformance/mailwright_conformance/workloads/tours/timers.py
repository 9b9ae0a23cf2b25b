"""The timers of sessions: nothing unrelated may restart one, and none may overflow."""

import random
from collections.abc import Callable, Iterator
from functools import partial

from mailwright_conformance import limits
from mailwright_conformance.workloads.player import Player
from mailwright_conformance.workloads.tours.session_story import SessionStory
from mailwright_conformance.workloads.tours.tour import RECEIVER, Tour, add_session, message
from mailwright_sim.protocol import Profile


def _hold_a_message(player: Player) -> None:
    player.begin(add_session(player, "busy", RECEIVER, mid_turn_input=False))
    message(player, "ann", "busy")


def interrupt_the_timers(interruption: Callable[[SessionStory], None], player: Player) -> None:
    """All timers start, something else happens, and each is looked at just as it ends."""
    story = SessionStory(player)
    _hold_a_message(player)
    story.sent()
    began_ms = player.world.now_ms
    interruption(story)
    player.wait_until(began_ms + limits.DUPLICATE_MS)
    story.repeated()
    player.wait_until(began_ms + limits.HOLD_MS + 1)
    player.next_turn("busy")
    player.begin("ann")
    player.wait_until(began_ms + limits.DUPLICATE_MS + limits.DORMANT_MS)
    player.begin("ann")


def _halfway(feature: str, story: SessionStory) -> None:
    story.player.wait(limits.DUPLICATE_MS // 2)
    getattr(story, feature)()


def _after_an_age(long_ms: int, player: Player) -> None:
    story = SessionStory(player)
    story.out_of_tokens()
    player.wait(limits.BUCKET_TOKENS * limits.TOKEN_MS)
    _hold_a_message(player)
    story.sent()
    for _ in range(limits.BREAKER_MESSAGES - 1):
        message(player, "bo", "ann")
    player.wait(long_ms)
    story.repeated()
    story.out_of_tokens()
    story.look()


def tours(profile: Profile, rules: frozenset[str], _: random.Random) -> Iterator[Tour]:
    for feature in SessionStory.features(profile, rules) if profile.clock else ():
        yield Tour(partial(interrupt_the_timers, partial(_halfway, feature)))
    for long_ms in limits.OVERFLOWING_MS.values() if profile.clock else ():
        yield Tour(partial(_after_an_age, long_ms))
