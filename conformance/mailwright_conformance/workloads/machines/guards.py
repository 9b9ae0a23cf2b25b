"""State machines for the limits of the `sessions` profile.

None of these limits can be lowered, so each has a move that goes all the way to it.
"""

from itertools import cycle, islice, pairwise

from hypothesis import strategies as st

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
from mailwright_conformance.workloads.machines.base import flags, move, seldom
from mailwright_conformance.workloads.machines.sessions import (
    Landing,
    Pair,
    SessionMachine,
    edges_ms,
    keys,
    pairs,
)
from mailwright_conformance.workloads.player import AGENTS
from mailwright_sim import protocol as p


class _GuardMachine(SessionMachine):
    """What the machines for the limits share: human input, and emptying a token bucket."""

    @move("human_input", key=keys)
    def human_input(self, key: str) -> None:
        self.player.host(p.HumanInput(key))

    def empty_bucket(self, source: str, target: str) -> int:
        """Send until refused, and return the first send's time. A prompt holds off the breaker."""
        self.player.begin(source, "tell them everything")
        first = self.send_message(source, target)
        all(self.send_message(source, target).result for _ in range(BUCKET_TOKENS + 1))
        return first.now_ms


class Floods(_GuardMachine):
    """Too many messages: the bucket, the duplicate window, the breaker and the ledger's quota."""

    @move("rate.bucket", "begin_turn", pair=pairs, tokens=st.integers(2, 4))
    def burst(self, pair: Pair, tokens: int) -> None:
        """Empty a full bucket, and then send just before and just after it gains a token."""
        self.player.wait(BUCKET_TOKENS * TOKEN_MS)
        refilled_ms = self.empty_bucket(*pair) + tokens * TOKEN_MS
        self.player.wait_until(refilled_ms - tokens)
        for _ in range(tokens):
            self.send_message(*pair)
        self.player.wait_until(refilled_ms + 1)
        self.send_message(*pair)

    @move("dedup.window", pair=pairs, edge_ms=edges_ms, elsewhere=seldom)
    def repeat(self, pair: Pair, edge_ms: int, elsewhere: bool) -> None:
        (source, target), text = pair, self.player.new_text()
        first = self.send_message(source, target, text)
        if elsewhere:
            self.send_message(target, source, text)
            self.send_message(source, "abc".replace(source, "").replace(target, ""), text)
        for after_ms in (DUPLICATE_MS // 2, DUPLICATE_MS + edge_ms):
            self.player.wait_until(first.now_ms + after_ms)
            self.send_message(source, target, text)

    @move("breaker.trips", pair=pairs, unattended=flags, edge_ms=st.sampled_from([None, -1, 0]))
    def ping_pong(self, pair: Pair, unattended: bool, edge_ms: int | None) -> None:
        if unattended:
            self.player.wait(BREAKER_MS)
        ends = islice(cycle([pair, pair[::-1]]), BREAKER_MESSAGES)
        first, *_ = [self.send_message(*each) for each in ends]
        if edge_ms is not None:
            self.player.wait_until(first.now_ms + BREAKER_MS + edge_ms)
        self.send_message(*pair)
        self.player.offer(AGENTS[0], p.CutOffPairs())

    @move("reset_pair", pair=pairs)
    def reset_pair(self, pair: Pair) -> None:
        self.player.call(AGENTS[0], p.ResetPair(*pair))
        self.send_message(*pair)

    @move("ledger", "ledger.record", "reach.switch", key=keys, happens=flags)
    def keep_guessing(self, key: str, happens: bool) -> None:
        if happens:
            for _ in range(RECORDED_REFUSALS + 2):
                self.send_message(key, "nobody")
            self.player.wait(2 * MINUTE_MS)
            self.player.call(AGENTS[0], p.Ledger())


class Chains(_GuardMachine):
    """Messages and new sessions that pass work on, as far as the hop limit."""

    def spawn(self, starter: str, reports_taint: bool = True) -> str | None:
        request = p.StartSession(starter, self.player.new_text(), reports_taint=reports_taint)
        if not (started := self.player.offer(AGENTS[0], request)):
            return None
        self.player.call(AGENTS[1], p.Register(started.key, started.key))
        self.player.take(p.Wake(started.key))
        return started.key

    def finish(self, key: str, failed: bool = False) -> None:
        if key in self.player.tracker.in_turn:
            self.player.host(p.Finish(key, self.player.new_text(), failed))

    def newcomer(self) -> str:
        key = f"n{len(self.player.tracker.sessions)}"
        self.player.call(
            AGENTS[len(self.player.tracker.sessions) % len(AGENTS)], p.Register(key, key)
        )
        self.player.host(p.Connect(key))
        return key

    def relay(self, depth: int) -> tuple[str, str]:
        """Build a chain of this depth. Return its last session, and one that it can send to.

        The sessions are new, so that no earlier chain affects them. Three take turns, so that no
        pair comes near the breaker.
        """
        ring = [self.newcomer() for _ in range(3)]
        *hops, (last, following) = pairwise(islice(cycle(ring), depth + 2))
        for source, target in hops:
            self.send_message(source, target)
            self.player.next_turn(target)
        return last, following

    @move("hops.limit", human=flags)
    def relay_to_the_limit(self, human: bool) -> None:
        """Reach the hop limit, then lower the depth of the last two sessions in different ways."""
        near, last = self.relay(HOPS - 1)
        other = self.newcomer()
        self.send_message(near, last)
        self.send_message(other, last)
        self.player.begin(last)  # It opens with hop 24 and then hop 1.
        self.send_message(last, other)
        self.player.begin(last)
        self.send_message(last, other)
        if self.player.can("hops.start", "start_session"):
            self.spawn(last)
        if child := self.player.can("start.session", "start_session", "finish") and self.spawn(
            near
        ):
            if self.player.can("hops.start"):
                self.spawn(child)
            self.player.settle(near)
            self.finish(child)  # Hop 25, which starts no turn.
            self.player.take(p.Wake(near))
            self.player.begin(near, "go on" if human else None)
            self.send_message(near, other)
        if not (human and self.player.can("hops.human") and self.player.host(p.HumanInput(last))):
            self.player.settle(last)
            self.send_message(other, last)
            self.player.next_turn(last)
        self.send_message(last, other)

    @move("start_session", "finish", "start.session", key=keys, plain=seldom, late=flags)
    def delegate(self, key: str, plain: bool, late: bool) -> None:
        if child := self.spawn(key, reports_taint=not plain):
            self.finish(child, failed=late)
            self.player.wait(2 * HOLD_MS * late)
            self.player.next_turn(key)
            self.player.host(p.SessionTaint(key))

    @move("start_session", "finish", "start.session", "rate.bucket", pair=pairs)
    def delegate_to_a_chatterbox(self, pair: Pair) -> None:
        if child := self.spawn(pair[0]):
            self.empty_bucket(child, pair[1])
            self.finish(child)
            self.player.next_turn(pair[0])

    @move("start_session", "hops.start", "rate.bucket", pair=pairs)
    def delegate_with_one_token(self, pair: Pair) -> None:
        self.empty_bucket(*pair)
        self.player.wait(TOKEN_MS)
        self.spawn(pair[0])
        self.spawn(pair[0])

    @move("start_session", "session_mark_read", "taint.sessions", key=keys, untrusted=flags)
    def delegate_tainted(self, key: str, untrusted: bool) -> None:
        self.player.host(p.SessionMarkRead(key, private=True, untrusted=untrusted))
        self.spawn(key, reports_taint=False)


class UnsteadyClock(_GuardMachine):
    """A clock that jumps both ways around an empty bucket and around held mail."""

    hold_to_the_limit = Landing.hold_to_the_limit

    @move(ms=st.sampled_from([SECOND_MS, MINUTE_MS, 2 * HOLD_MS, DAY_MS]), pair=pairs)
    def step_back(self, ms: int, pair: Pair) -> None:
        self.player.world.advance(-ms)
        self.send_message(*pair)

    @move("begin_turn", pair=pairs, ms=st.sampled_from([-DAY_MS, -MINUTE_MS, DAY_MS]))
    def step_between_bursts(self, pair: Pair, ms: int) -> None:
        self.empty_bucket(*pair)
        self.player.world.advance(ms)
        self.empty_bucket(*pair)

    @move("begin_turn", source=st.sampled_from("ab"))
    def expire_and_step_back(self, source: str) -> None:
        self.player.begin("c")
        self.send_message(source, "c")
        self.player.wait(2 * HOLD_MS)
        self.player.begin(source)
        self.player.world.advance(-2 * HOLD_MS)
        self.player.next_turn("c")
