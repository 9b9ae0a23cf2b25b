"""State machines for the limits of the `sessions` profile.

None of these limits can be lowered, so each has a move that goes all the way to it.
"""

from itertools import cycle, islice, pairwise

from hypothesis import strategies as st

from mailwright_conformance.generated.machine import flags, move, seldom
from mailwright_conformance.generated.player import AGENTS
from mailwright_conformance.generated.sessions import (
    Landing,
    Pair,
    SessionMachine,
    edges_ms,
    keys,
    pairs,
)
from mailwright_conformance.limits import (
    BREAKER_MESSAGES,
    BREAKER_MS,
    BUCKET_TOKENS,
    DAY_MS,
    DUPLICATE_MS,
    HOLD_MS,
    HOPS,
    MINUTE_MS,
    RECORDED_REFUSALS,
    SECOND_MS,
    TOKEN_MS,
)
from mailwright_sim import protocol as p


class _Attended(SessionMachine):
    @move("human_input", key=keys)
    def human_input(self, key: str) -> None:
        self.player.host(p.HumanInput(key))

    def empty_bucket(self, source: str, target: str) -> None:
        """A person's prompt comes first, which keeps the breaker out of it."""
        self.begin(source, "tell them everything")
        all(self.tell(source, target).result for _ in range(BUCKET_TOKENS + 2))


class Floods(_Attended):
    """Too many messages: the bucket, the duplicate window, the breaker and the ledger's quota."""

    @move("rate.bucket", "begin_turn", pair=pairs, tokens=st.integers(1, 3))
    def burst(self, pair: Pair, tokens: int) -> None:
        self.empty_bucket(*pair)
        self.player.wait(tokens * TOKEN_MS - SECOND_MS // 2)
        all(self.tell(*pair).result for _ in range(tokens + 1))

    @move("dedup.window", pair=pairs, edge_ms=edges_ms, elsewhere=seldom)
    def repeat(self, pair: Pair, edge_ms: int, elsewhere: bool) -> None:
        (source, target), text = pair, self.new_text()
        first = self.tell(source, target, text)
        if elsewhere:
            self.tell(target, source, text)
            self.tell(source, "abc".replace(source, "").replace(target, ""), text)
        for after_ms in (DUPLICATE_MS // 2, DUPLICATE_MS + edge_ms):
            self.player.wait_until(first.now_ms + after_ms)
            self.tell(source, target, text)

    @move("breaker.trips", pair=pairs, unattended=flags, edge_ms=st.sampled_from([None, -1, 0]))
    def ping_pong(self, pair: Pair, unattended: bool, edge_ms: int | None) -> None:
        if unattended:
            self.player.wait(BREAKER_MS)
        ends = islice(cycle([pair, pair[::-1]]), BREAKER_MESSAGES)
        first, *_ = [self.tell(*each) for each in ends]
        if edge_ms is not None:
            self.player.wait_until(first.now_ms + BREAKER_MS + edge_ms)
        self.tell(*pair)
        self.player.offer(AGENTS[0], p.CutOffPairs())

    @move("reset_pair", pair=pairs)
    def reset_pair(self, pair: Pair) -> None:
        self.player.call(AGENTS[0], p.ResetPair(*pair))
        self.tell(*pair)

    @move("ledger", "ledger.record", "reach.switch", key=keys, happens=flags)
    def keep_guessing(self, key: str, happens: bool) -> None:
        if happens:
            for _ in range(RECORDED_REFUSALS + 2):
                self.tell(key, "nobody")
            self.player.wait(2 * MINUTE_MS)
            self.player.call(AGENTS[0], p.Ledger())


class Chains(_Attended):
    """Messages and new sessions that pass work on, as far as the hop limit."""

    def spawn(self, starter: str, reports_taint: bool = True) -> str | None:
        request = p.StartSession(starter, self.new_text(), reports_taint=reports_taint)
        if not (started := self.player.offer(AGENTS[0], request)):
            return None
        self.player.call(AGENTS[1], p.Register(started.key, started.key))
        self.player.take(p.Wake(started.key))
        return started.key

    def finish(self, key: str, failed: bool = False) -> None:
        if key in self.player.in_turn:
            self.player.host(p.Finish(key, self.new_text(), failed))

    @move(
        "hops.limit",
        "clock",
        ending=st.sampled_from(["", "human_input", "prompt", "timer", "other-chain", "start"]),
        early=st.sampled_from([0, 0, 1]),
    )
    def relay(self, ending: str, early: int) -> None:
        """Round three sessions, so that no pair nears the breaker, then on past the limit."""
        self.player.wait(BREAKER_MS)
        self.begin("a", "pass it on")
        *hops, (last, following), (_, third) = pairwise(islice(cycle("abc"), HOPS + 3 - early))
        for source, target in hops:
            self.player.settle(target)
            if self.tell(source, target).refusal:
                return
            self.player.take(p.Wake(target))
        if ending == "human_input":
            self.player.host(p.HumanInput(last))
        elif ending in ("prompt", "timer"):
            self.begin(last, "go on" if ending == "prompt" else None)
        elif ending == "other-chain":
            self.begin(following, "something else")
            self.tell(following, last)
            self.next_turn(last)
        elif ending == "start" and self.can("start.session") and (child := self.spawn(last)):
            self.spawn(child)
            self.player.settle(last)
            self.finish(child)
            self.next_turn(last)
        self.tell(last, following)
        self.next_turn(following)
        self.tell(following, third)

    @move("start_session", "finish", "start.session", key=keys, plain=seldom, late=flags)
    def delegate(self, key: str, plain: bool, late: bool) -> None:
        if child := self.spawn(key, reports_taint=not plain):
            self.finish(child, failed=late)
            self.player.wait(2 * HOLD_MS * late)
            self.next_turn(key)
            self.player.host(p.SessionTaint(key))


class UnsteadyClock(_Attended):
    """A clock that jumps both ways around an empty bucket and around held mail."""

    hold_to_the_limit = Landing.hold_to_the_limit

    @move(ms=st.sampled_from([SECOND_MS, MINUTE_MS, 2 * HOLD_MS, DAY_MS]), pair=pairs)
    def step_back(self, ms: int, pair: Pair) -> None:
        self.player.world.advance(-ms)
        self.tell(*pair)

    @move("begin_turn", pair=pairs, ms=st.sampled_from([-DAY_MS, -MINUTE_MS, DAY_MS]))
    def step_between_bursts(self, pair: Pair, ms: int) -> None:
        self.empty_bucket(*pair)
        self.player.world.advance(ms)
        self.empty_bucket(*pair)

    @move("begin_turn", source=st.sampled_from("ab"))
    def expire_and_step_back(self, source: str) -> None:
        self.begin("c")
        self.tell(source, "c")
        self.player.wait(2 * HOLD_MS)
        self.begin(source)
        self.player.world.advance(-2 * HOLD_MS)
        self.next_turn("c")
