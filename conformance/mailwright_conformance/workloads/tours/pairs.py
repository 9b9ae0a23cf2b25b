"""Pairwise testing: stories of a few features each, which together use every ordered pair."""

import itertools
import random
from collections.abc import Callable, Iterator, Sequence, Set
from functools import partial
from typing import ClassVar, Self, TypeVar

from mailwright_conformance.workloads.player import Player, meets
from mailwright_conformance.workloads.tours.tour import Tour
from mailwright_sim.protocol import LimitName, Profile

Method = TypeVar("Method", bound=Callable[..., object])

_FEATURES_IN_A_STORY = 5
_CANDIDATES = 30


def feature(*needs: str, spreads: bool = False) -> Callable[[Method], Method]:
    """Marks a method of a story. Each need is an operation, a rule or `clock`.

    A kill, a move of the clock or damage `spreads`: it bears on every story in the store.
    """

    def mark(method: Method) -> Method:
        vars(method).update(needs=needs, spreads=spreads)
        return method

    return mark


class Story:
    """What happens to a message or two. `tell` applies some features, and then looks at it all.

    Stories that share a store differ in `suffix`, which ends the names that they use.
    """

    LIMITS: ClassVar[dict[LimitName, int]] = {}

    def __init__(self, player: Player, suffix: str = "") -> None:
        self.player, self.suffix = player, suffix

    def look(self) -> None:
        raise NotImplementedError

    @classmethod
    def tell(cls, features: Sequence[str], player: Player) -> None:
        story = cls(player)
        for name in features:
            getattr(story, name)()
        story.look()

    @classmethod
    def begin_one_of_each(cls, player: Player) -> list[Self]:
        """For each feature that does not spread, a story in which it has happened."""
        stories: list[Self] = []
        for name in cls.features(player.profile, player.judged):
            if not (happen := getattr(cls, name)).spreads:
                stories.append(cls(player, f"-{len(stories)}"))
                happen(stories[-1])
        return stories

    @classmethod
    def features(cls, profile: Profile, rules: Set[str]) -> list[str]:
        """Those that a backend with this profile and these rules has."""
        marked = {name: getattr(method, "needs", None) for name, method in vars(cls).items()}
        return [
            name
            for name, needs in marked.items()
            if needs is not None and meets(profile, rules, needs)
        ]

    @classmethod
    def tours(
        cls, profile: Profile, rules: frozenset[str], chance: random.Random
    ) -> Iterator[Tour]:
        """A greedy cover: each story is the best of some that start from a pair not yet used."""
        usable = cls.features(profile, rules)
        unused = dict.fromkeys(itertools.permutations(usable, 2))
        while unused:
            seed = next(iter(unused))
            candidates = (_around(seed, usable, chance) for _ in range(_CANDIDATES))
            best = max(candidates, key=lambda each: len(_pairs(each) & unused.keys()))
            unused = {pair: None for pair in unused if pair not in _pairs(best)}
            yield Tour(partial(cls.tell, best), cls.LIMITS, _pairs(best))


def _around(pair: tuple[str, str], usable: list[str], chance: random.Random) -> list[str]:
    story, others = list(pair), [name for name in usable if name not in pair]
    for name in chance.sample(others, min(len(others), _FEATURES_IN_A_STORY - 2)):
        story.insert(chance.randrange(len(story) + 1), name)
    return story


def _pairs(story: Sequence[str]) -> frozenset[tuple[str, str]]:
    return frozenset(itertools.combinations(story, 2))
