"""The features of a mailbox, as things that can happen to one message on its way."""

from typing import Any, ClassVar

from mailwright_conformance.limits import DAY_MS, FAILED_HANDOVERS
from mailwright_conformance.workloads.player import Player
from mailwright_conformance.workloads.tours.pairs import Story, feature
from mailwright_conformance.workloads.tours.tour import RECEIVER, SENDER, restart, send, within
from mailwright_sim import protocol as p


class MailboxStory(Story):
    """A feature that sends makes its message the one that later features act on."""

    LIMITS: ClassVar[dict[p.LimitName, int]] = {"pending_cap": 6, "keep": 2}

    def __init__(self, player: Player, suffix: str = "") -> None:
        super().__init__(player, suffix)
        self._to = f"chat{suffix}"
        self._send()

    def _send(self, body: str = "", taint: p.MarkRead | None = None, **more: Any) -> None:
        self._body, self._more = body or self.player.new_text(), more
        run = self._run(SENDER, "cron") if taint else None
        if run and taint:
            self.player.call(SENDER, p.MarkRead(run, taint.private, taint.untrusted))
        self._id = self._send_again(run) or ""

    def _send_again(self, run: str | None = None) -> str | None:
        return send(self.player, self._body, self._to, run=run, **self._more)

    def _run(self, agent: str, producer: str = "", inbound: p.Inbound | None = None) -> str | None:
        name = f"r{len(self.player.world.history.events)}"
        return (
            name
            if self.player.offer(agent, p.StartRun(name, producer or self._to, inbound=inbound))
            else None
        )

    def _claim(self, run: str | None = None) -> list[p.Delivery]:
        claimed = self.player.offer(RECEIVER, p.Claim(self._to, run))
        return claimed.messages if claimed else []

    def _end_claims(self, request: type[p.Confirm | p.Release]) -> None:
        for (to, id), holder in list(self.player.tracker.claims.items()):
            if to == self._to:
                self.player.offer(holder, request(to, id))

    def look(self) -> None:
        player = self.player
        player.offer(SENDER, p.ListMail(self._to))
        if player.can("wake.never-missed"):
            player.offer(SENDER, p.WaitMail(self._to, 1))
        if player.can("delivery.inbound"):
            self._run(SENDER, inbound="hold")
        self.repeated()
        if player.can("start_run", "run_taint"):
            self.relayed()
        self._end_claims(p.Confirm)
        self.repeated()

    def use_up(self) -> None:
        """Fail every handover. That shows all that is stored, and how many had failed before."""
        self.player.offer(SENDER, p.ListMail(self._to))
        self.repeated()
        if self.player.can("start_run", "run_taint") and (run := self._run(RECEIVER)):
            self._claim(run)
            self.player.call(RECEIVER, p.RunTaint(run))
        for _ in range(FAILED_HANDOVERS + 1):
            self._claim()
            if self.player.can("crash.handover"):
                self._end_claims(p.Release)

    @feature("start_run", "mark_read", "taint.stamp")
    def clean(self) -> None:
        self._send(taint=p.MarkRead(""))

    @feature("start_run", "mark_read", "taint.stamp")
    def private(self) -> None:
        self._send(taint=p.MarkRead("", private=True))

    @feature("start_run", "mark_read", "taint.stamp")
    def untrusted(self) -> None:
        self._send(taint=p.MarkRead("", untrusted=True))

    @feature()
    def reply(self) -> None:
        self._send(reply_to=self._id or None)

    @feature("resend.key")
    def keyed(self) -> None:
        self._send(key=f"k{len(self.player.world.history.events)}")
        self.delivered()  # Or the duplicate check could stand in for the key.

    @feature("text.exact")
    def odd_text(self) -> None:
        self._send(f' {self.player.new_text()}\r\n"\u00e9\U0001f4ec\\n\n')

    @feature("dedup.pending")
    def repeated(self) -> None:
        self._send_again()

    @feature("dedup.pending", "start_run", "taint.stamp")
    def repeated_by_a_clean_run(self) -> None:
        self._send_again(self._run(SENDER, "cron"))

    @feature("cap.pending")
    def crowded(self) -> None:
        for _ in range(within(self.player, "pending_cap", 6)):
            send(self.player, self.player.new_text(), self._to)

    @feature()
    def delivered(self) -> None:
        self.player.receive(RECEIVER, p.Claim(self._to))

    @feature("start_run", "run_taint")
    def relayed(self) -> None:
        if run := self._run(RECEIVER):
            self.player.receive(RECEIVER, p.Claim(self._to, run))
            self.player.call(RECEIVER, p.RunTaint(run))
            self.player.offer(RECEIVER, p.Outward(run))
            self.player.call(
                RECEIVER, p.Send(self._to, f"onward{self.suffix}", self.player.new_text(), run=run)
            )

    @feature("confirm")
    def claimed(self) -> None:
        self._claim()

    @feature("release", "crash.handover")
    def released(self) -> None:
        self._claim()
        self._end_claims(p.Release)

    @feature("confirm", "crash.handover", spreads=True)
    def holder_killed(self) -> None:
        self._claim()
        self.player.world.kill(RECEIVER)
        self.player.outlast_leases()

    @feature("release", "crash.handover")
    def set_aside(self) -> None:
        for _ in range(FAILED_HANDOVERS):
            self.released()

    @feature("retry", "crash.handover")
    def retried(self) -> None:
        ids = [id for request, id in self.player.tracker.sent if request.to == self._to]
        for id in ids[-2:]:
            self.player.call(SENDER, p.Retry(self._to, id))

    @feature("dismiss", "dismiss.unread")
    def dismissed(self) -> None:
        if self._id:
            self.player.call(SENDER, p.Dismiss(self._to, self._id))

    @feature("start_run", "end_run", "confirm")
    def run_ended(self) -> None:
        if run := self._run(RECEIVER):
            self._claim(run)
            self.player.call(RECEIVER, p.EndRun(run))

    @feature("start_run", "run_taint", "delivery.inbound", "delivery.stopping")
    def passed_over(self) -> None:
        for stopping in (False, True):
            if run := self._run(RECEIVER, inbound="accept" if stopping else "hold"):
                self.player.call(RECEIVER, p.Claim(self._to, run, stopping))
                self.player.call(RECEIVER, p.RunTaint(run))

    @feature("switch", "switch.off")
    def switched_off(self) -> None:
        self.player.call(RECEIVER, p.Switch(on=False))
        self._claim()
        self.player.call(RECEIVER, p.Switch(on=True))

    @feature("tamper", "taint.unknown")
    def taint_removed(self) -> None:
        self._send()
        if self._id:
            self.player.call(SENDER, p.Tamper(self._to, self._id, "no-taint"))

    @feature("tamper", "store.poison", spreads=True)
    def neighbour_damaged(self) -> None:
        if damaged := send(self.player, self.player.new_text(), self._to):
            self.player.call(SENDER, p.Tamper(self._to, damaged, "garbage"))

    @feature("delivery.waits", spreads=True)
    def restarted(self) -> None:
        restart(self.player, SENDER)

    @feature("clock", "delivery.waits", spreads=True)
    def aged(self) -> None:
        self.player.wait(400 * DAY_MS)

    @feature("clock", "clock.steps", "order.fifo", spreads=True)
    def clock_set_back(self) -> None:
        self.player.world.advance(-DAY_MS)
