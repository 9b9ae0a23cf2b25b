"""The features of session messaging, as things that can happen between two sessions."""

from itertools import pairwise

from mailwright_conformance import limits
from mailwright_conformance.workloads.player import Player
from mailwright_conformance.workloads.tours.pairs import Story, feature
from mailwright_conformance.workloads.tours.tour import (
    RECEIVER,
    SENDER,
    add_session,
    message,
    restart,
)
from mailwright_sim import protocol as p


class SessionStory(Story):
    """`ann` writes to `bo`. Most features leave a state that the next message has to respect."""

    def __init__(self, player: Player, suffix: str = "") -> None:
        super().__init__(player, suffix)
        self._ann = add_session(player, f"ann{suffix}")
        self._bo = add_session(player, f"bo{suffix}", RECEIVER)
        self._text = "first"

    def look(self) -> None:
        player = self.player
        self.repeated()
        self.sent()
        player.offer(SENDER, p.ListSessions(self._ann))
        player.next_turn(self._bo)
        message(player, self._bo, self._ann)
        for key, other in ((self._bo, self._ann), (self._ann, self._bo)):
            player.begin(key)
            player.host(p.SessionTaint(key))
            player.offer(SENDER, p.ReadSession(key, other))

    @feature()
    def sent(self) -> None:
        self._text = self.player.new_text()
        message(self.player, self._ann, self._bo, self._text)

    @feature("dedup.window", "clock")
    def repeated(self) -> None:
        message(self.player, self._ann, self._bo, self._text)

    @feature("session_mark_read", "taint.sessions")
    def tainted(self) -> None:
        self.player.host(p.SessionMarkRead(self._ann, untrusted=True))
        self.sent()

    @feature("reach.mention")
    def mentioned(self) -> None:
        self.player.begin(self._ann, f"ask @session[{self._bo}]")
        self.sent()

    @feature("step")
    def stepped(self) -> None:
        self.player.begin(self._bo)
        self.sent()
        self.player.take(p.Step(self._bo))

    @feature("ask", "land.held")
    def held(self) -> None:
        self.player.begin(self._bo)
        self.player.host(p.Ask(self._bo))
        self.sent()

    @feature("human_input")
    def attended(self) -> None:
        self.player.host(p.HumanInput(self._bo))

    @feature()
    def settled(self) -> None:
        self.player.next_turn(self._bo)
        self.player.settle(self._ann)

    @feature("acknowledge", "crash.handover", spreads=True)
    def host_killed_holding_mail(self) -> None:
        self.sent()
        self.player.settle(self._bo)
        self.player.host(p.Wake(self._bo))
        restart(self.player, RECEIVER)

    @feature("acknowledge", "crash.handover", "clock", spreads=True)
    def deserted_holding_mail(self) -> None:
        self.player.next_turn(self._bo)
        self.player.settle(self._bo)
        self.sent()
        self.player.host(p.Wake(self._bo))
        self.player.world.kill(RECEIVER)
        self.player.offer(SENDER, p.ListSessions(self._ann))
        self.player.wait(2 * limits.HOLD_MS)
        restart(self.player, RECEIVER)

    @feature("land.held", spreads=True)
    def restarted(self) -> None:
        restart(self.player, SENDER)
        restart(self.player, RECEIVER)

    @feature("reach.switch")
    def reconnected(self) -> None:
        for key in (self._bo, self._ann):
            self.player.host(p.Connect(key, on=False))
            self.player.host(p.Connect(key))

    @feature("ask", "land.held", "reach.switch")
    def bounced(self) -> None:
        self.held()
        self.player.host(p.Connect(self._bo, on=False))
        self.player.host(p.Connect(self._bo))

    @feature("rename")
    def renamed(self) -> None:
        self.player.host(p.Rename(self._ann, self.player.new_text()))

    @feature("clock", "rate.bucket")
    def out_of_tokens(self) -> None:
        for _ in range(3):
            other = add_session(self.player, f"s{len(self.player.tracker.sessions)}")
            for _ in range(limits.BUCKET_TOKENS // 3):
                message(self.player, self._ann, other)

    @feature("clock", "breaker.trips")
    def cut_off(self) -> None:
        for _ in range(limits.BREAKER_MESSAGES // 2 + 1):
            self.sent()
            message(self.player, self._bo, self._ann)

    @feature("reset_pair", "breaker.resets")
    def reset(self) -> None:
        self.player.call(SENDER, p.ResetPair(self._bo, self._ann))

    @feature("hops.limit")
    def at_the_last_hop(self) -> None:
        player = self.player
        ring = [add_session(player, f"s{len(player.tracker.sessions)}") for _ in range(3)]
        chain = [*(ring * limits.HOPS)[: limits.HOPS - 1], self._ann]
        for source, target in pairwise(chain):
            message(player, source, target)
            player.next_turn(target)

    @feature("start_session", "finish", "start.session")
    def answered_by_a_child(self) -> None:
        player = self.player
        if started := player.offer(
            SENDER, p.StartSession(self._bo, player.new_text(), reports_taint=False)
        ):
            player.call(SENDER, p.Register(started.key, started.key))
            player.take(p.Wake(started.key))
            player.host(p.Finish(started.key, player.new_text()))

    @feature("clock", spreads=True)
    def nearly_expired(self) -> None:
        self.player.wait(limits.HOLD_MS - limits.SECOND_MS)

    @feature("clock", spreads=True)
    def dormant(self) -> None:
        self.player.wait(limits.DORMANT_MS + limits.SECOND_MS)

    @feature("clock", "clock.steps", spreads=True)
    def clock_set_back(self) -> None:
        self.player.world.advance(-limits.MINUTE_MS)
