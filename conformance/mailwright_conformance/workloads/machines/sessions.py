"""State machines for how messages land in sessions, and for who can reach whom."""

from itertools import permutations
from typing import ClassVar

from hypothesis import strategies as st

from mailwright_conformance.limits import (
    DORMANT_MS,
    HOLD_MS,
    MESSAGE_BYTES,
    READ_WAIT_MS,
    RETENTION_MS,
    SECOND_MS,
    SUMMARY_BYTES,
    SUMMARY_TURNS,
)
from mailwright_conformance.model.sessions.months import month_ends_ms
from mailwright_conformance.workloads.machines.base import (
    Machine,
    agents,
    flags,
    move,
)
from mailwright_conformance.workloads.player import AGENTS, Player
from mailwright_sim import protocol as p
from mailwright_sim.execution.history import Call

Pair = tuple[str, str]

keys = st.sampled_from("abc")
pairs = st.sampled_from([*permutations("abc", 2)])
edges_ms = st.sampled_from([-1, 0, 1])


class SessionMachine(Machine):
    """The moves that all session machines have.

    Sessions `a`, `b` and `c` start connected, and `c` takes no mid-turn input.
    """

    SESSIONS: ClassVar[list[p.Register]] = [
        p.Register("a", "Api"),
        p.Register("b", "Billing"),
        p.Register("c", "Cron", mid_turn_input=False),
    ]

    def __init__(self, player: Player) -> None:
        super().__init__(player)
        for index, entry in enumerate(self.SESSIONS):
            player.call(AGENTS[index % len(AGENTS)], entry)
            player.host(p.Connect(entry.session))

    def send_message(self, source: str, target: str, text: str | None = None) -> Call[p.Landed]:
        agent = self.player.tracker.hosts.get(source, AGENTS[0])
        return self.player.call(
            agent, p.SendMessage(source, target, text or self.player.new_text())
        )

    @move(pair=pairs)
    def send(self, pair: Pair) -> None:
        self.send_message(*pair)

    @move(key=keys)
    def end_turn_and_wake(self, key: str) -> None:
        self.player.next_turn(key)

    @move("begin_turn", key=keys, by_person=flags)
    def begin_turn(self, key: str, by_person: bool) -> None:
        self.player.begin(key, "carry on" if by_person else None)

    @move("clock", ms=st.sampled_from([2 * SECOND_MS, 30 * SECOND_MS, HOLD_MS // 2, HOLD_MS]))
    def jump(self, ms: int) -> None:
        self.player.wait(ms)

    @move("land.held", agent=agents, taken_over=flags)
    def restart(self, agent: str, taken_over: bool) -> None:
        if dies := self.player.may_kill():
            self.player.world.kill(agent)
        if taken_over or not dies:
            for key in self.player.tracker.sessions:
                self.player.take_over(key, agent)


class Landing(SessionMachine):
    """Messages to sessions in every state, which are delivered, expire or become undeliverable."""

    @move(key=keys)
    def settle(self, key: str) -> None:
        self.player.settle(key)

    @move("step", pair=pairs, with_mail=flags)
    def step(self, pair: Pair, with_mail: bool) -> None:
        if pair[1] not in self.player.tracker.in_turn:
            self.player.begin(pair[1])
        if with_mail:
            self.send_message(*pair)
        if pair[1] in self.player.tracker.in_turn:
            self.player.take(p.Step(pair[1]))

    @move("ask", pair=pairs, answered=flags)
    def ask(self, pair: Pair, answered: bool) -> None:
        if pair[1] in self.player.tracker.in_turn:
            self.player.host(p.Ask(pair[1]))
            self.send_message(*pair)
            if answered:
                self.player.host(p.HumanInput(pair[1]))

    @move("clock", "begin_turn", source=st.sampled_from("ab"), looked_at=flags)
    def hold_to_the_limit(self, source: str, looked_at: bool) -> None:
        """Hold two messages sent 1 ms apart, until the first has expired and the second has not."""
        self.player.begin("c")
        self.send_message(source, "c")
        self.player.wait_until(self.send_message(source, "c").now_ms + HOLD_MS)
        if looked_at:
            self.player.offer(AGENTS[0], p.Ledger())
        self.player.next_turn("c")
        self.player.begin(source)

    @move(pair=pairs, for_good=st.sampled_from([False] * 7 + [True]))
    def withdraw(self, pair: Pair, for_good: bool) -> None:
        source, target = pair
        self.send_message(source, target)
        if for_good and target == "b":
            self.player.host(p.Delete(target))
        else:
            self.player.host(p.Connect(target, on=False))
            self.send_message(source, target)
            self.player.host(p.Connect(target))

    @move("acknowledge", "crash.handover", pair=pairs)
    def die_before_acknowledging(self, pair: Pair) -> None:
        if self.player.may_kill() and (agent := self.player.tracker.hosts.get(pair[1])):
            self.send_message(*pair)
            self.player.settle(pair[1])
            self.player.host(p.Wake(pair[1]))
            self.player.world.kill(agent)
            for key in self.player.tracker.sessions:
                self.player.take_over(key, agent)

    @move("cap.message", pair=pairs, letter=st.sampled_from("xé"))
    def send_at_the_size_limit(self, pair: Pair, letter: str) -> None:
        text = self.player.new_text().ljust(16, "x") + letter * (
            (MESSAGE_BYTES - 16) // len(letter.encode())
        )
        for each in (text + "x", text, " "):
            self.send_message(pair[0], pair[1], each)

    @move("ledger")
    def read_ledger(self) -> None:
        self.player.call(AGENTS[0], p.Ledger())

    @move("clock", "ledger", "ledger.retention", happens=flags)
    def outlive_the_month(self, happens: bool) -> None:
        if happens:
            self.send_message("a", "b")
            self.read_ledger()
            removal_ms = month_ends_ms(self.player.world.now_ms) + RETENTION_MS
            for now_ms in removal_ms - 1, removal_ms:
                self.player.wait_until(now_ms)
                self.read_ledger()


everyone = st.sampled_from("aabbcfti")
_NAMES = ["Api", "Billing", "Cron", "Far", "Tty", "Inner", "Bill", "api"]


class Reach(SessionMachine):
    """Switches, lists, mentions and reads among sessions of every kind, and the taint they pass."""

    SESSIONS: ClassVar[list[p.Register]] = [
        *SessionMachine.SESSIONS,
        p.Register("f", "Far", workspace="other"),
        p.Register("t", "Tty", kind="terminal"),
        p.Register("i", "Inner", kind="internal"),
    ]

    def show_taint(self, key: str) -> None:
        self.player.host(p.SessionTaint(key))

    @move(source=keys)
    def send_far_and_wide(self, source: str) -> None:
        for other in source, *"fti":
            self.send_message(source, other)

    @move(key=everyone, off=flags)
    def connect(self, key: str, off: bool) -> None:
        self.player.host(p.Connect(key, on=not off))

    @move("list_sessions", key=keys, everywhere=flags)
    def list_sessions(self, key: str, everywhere: bool) -> None:
        self.player.call(AGENTS[0], p.ListSessions(key, everywhere))

    @move("rename", key=keys, name=st.sampled_from(_NAMES))
    def rename(self, key: str, name: str) -> None:
        self.player.host(p.Rename(key, name))

    @move(
        "begin_turn",
        "reach.mention",
        pair=pairs,
        names=st.lists(st.sampled_from(_NAMES), min_size=1, max_size=4),
    )
    def mention(self, pair: Pair, names: list[str]) -> None:
        text = " and ".join(f"@session[{name}]" for name in names)
        self.player.begin(pair[0], f"ask {text}")
        self.send_message(pair[0], pair[1], f"{self.player.new_text()} about {text}")
        self.player.next_turn(pair[1])

    @move("clock", "begin_turn", "reach.dormant", pair=pairs, edge_ms=edges_ms)
    def fall_silent(self, pair: Pair, edge_ms: int) -> None:
        self.player.settle(pair[0])
        self.player.wait_until(self.send_message(*pair).now_ms + DORMANT_MS + edge_ms)
        self.player.begin(pair[0])

    @move("read_session", reader=keys, other=everyone)
    def read(self, reader: str, other: str) -> None:
        self.player.call(AGENTS[0], p.ReadSession(reader, other))
        self.show_taint(reader)

    @move("read_session", "begin_turn", "read.summary", pair=pairs, wordy=flags)
    def read_many_turns(self, pair: Pair, wordy: bool) -> None:
        """Read after each of many turns. Wordy answers overflow the summary, to test its cut."""
        long = ["é" * SUMMARY_BYTES, "x" + "é" * SUMMARY_BYTES + "x", "x" * 2 * SUMMARY_BYTES]
        for answer in long if wordy else [None] * (SUMMARY_TURNS + 1):
            self.player.begin(pair[1])
            self.player.settle(pair[1], answer)
            self.player.call(AGENTS[0], p.ReadSession(*pair))

    @move("poll_read", "begin_turn", pair=pairs, settles=flags, edge_ms=edges_ms)
    def watch(self, pair: Pair, settles: bool, edge_ms: int) -> None:
        reader, target = pair
        self.player.begin(target)
        call = self.player.call(AGENTS[0], p.ReadSession(reader, target, wait=True))
        if call.result and call.result.waiting is not None:
            if settles:
                if edge_ms:
                    self.send_message(reader, target)  # The next turn then follows at once.
                self.player.settle(target)
            else:
                self.player.wait_until(call.now_ms + READ_WAIT_MS + edge_ms)
            self.player.call(AGENTS[0], p.PollRead(reader, call.result.waiting))

    @move("session_mark_read", "session_taint", pair=pairs, private=flags)
    def pass_taint(self, pair: Pair, private: bool) -> None:
        self.player.host(p.SessionMarkRead(pair[0], private, not private))
        self.send_message(*pair)
        self.show_taint(pair[1])
        self.player.next_turn(pair[1])
        self.show_taint(pair[1])
