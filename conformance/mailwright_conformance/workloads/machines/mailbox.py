"""State machines for the `mailbox` profile."""

from hypothesis import strategies as st
from msgspec.structs import replace

from mailwright_conformance.limits import DAY_MS, FAILED_HANDOVERS, NAME_CHARACTERS, SECOND_MS
from mailwright_conformance.workloads.machines.base import (
    Machine,
    agents,
    flags,
    move,
    numbers,
    pick,
    seldom,
)
from mailwright_conformance.workloads.player import AGENTS
from mailwright_sim import protocol as p

_LARGEST_REACHABLE = 100
_LARGEST_BODY_BYTES = 1 << 20
_LONGEST_NAME = "n" * NAME_CHARACTERS
_ODD_SENDS = {
    "address.name": [
        p.Send("cron", "Chat", "hi"),
        *(
            p.Send(name, "chat", "hi")
            for name in ("a b", "a\n", f"{_LONGEST_NAME}n", _LONGEST_NAME)
        ),
    ],
    "cap.body": [p.Send("cron", "chat", body) for body in ("", " \n")],
    "text.exact": [p.Send("cron", "chat", body) for body in ("a\0b", " é\r\n🙂\u2028 ")],
}

recipients = st.sampled_from(["chat", "chat", "chat", "nightly"])


class _MailboxMachine(Machine):
    """The moves that both mailbox machines have."""

    def send_new(self, agent: str, to: str) -> p.Sent | None:
        return self.player.offer(agent, p.Send("cron", to, self.player.new_text()))

    def take_without_confirming(self, agent: str, to: str) -> list[p.Delivery]:
        result = self.player.offer(agent, p.Claim(to))
        return result.messages if result else []

    @move(agent=agents, to=recipients)
    def send(self, agent: str, to: str) -> None:
        self.send_new(agent, to)

    @move("dismiss", agent=agents, which=st.integers(0, 3))
    def dismiss(self, agent: str, which: int) -> None:
        if sent := pick(self.player.tracker.sent, which):
            self.player.call(agent, p.Dismiss(sent[0].to, sent[1]))

    @move("list_mail", agent=agents, to=recipients)
    def list_mail(self, agent: str, to: str) -> None:
        self.player.call(agent, p.ListMail(to))

    @move("delivery.waits", agent=agents)
    def restart(self, agent: str) -> None:
        if self.player.may_kill():
            self.player.world.kill(agent)


class Traffic(_MailboxMachine):
    """Mail at the mailbox's limits, with handovers that fail and a clock that jumps."""

    @move(agent=agents, to=recipients)
    def receive(self, agent: str, to: str) -> None:
        self.player.receive(agent, p.Claim(to))

    @move("confirm", agent=agents, to=recipients)
    def claim(self, agent: str, to: str) -> None:
        self.take_without_confirming(agent, to)

    @move("confirm", which=numbers, fails=flags, by_another=seldom)
    def end_claim(self, which: int, fails: bool, by_another: bool) -> None:
        if claim := pick(list(self.player.tracker.claims.items()), which):
            (to, id), agent = claim
            if by_another and self.player.can("crash.handover"):
                agent = AGENTS[agent == AGENTS[0]]
            self.player.offer(agent, (p.Release if fails else p.Confirm)(to, id))

    @move(agent=agents, which=st.integers(0, 2))
    def send_again(self, agent: str, which: int) -> None:
        if sent := pick(self.player.tracker.sent, which):
            self.player.call(agent, sent[0])

    @move("dedup.pending", agent=agents, to=recipients)
    def send_near_copies(self, agent: str, to: str) -> None:
        first = p.Send("cron", to, self.player.new_text())
        if sent := self.player.offer(agent, first):
            for changes in {"sender": "other"}, {"to": "other"}, {"reply_to": sent.id}:
                self.player.call(agent, replace(first, **changes))

    @move("cap.body", to=recipients, letter=st.sampled_from("xé"))
    def send_at_the_size_limit(self, to: str, letter: str) -> None:
        limit = self.player.limit("max_body_bytes") or 0
        if len(self.player.new_text()) <= limit <= _LARGEST_BODY_BYTES:
            body = self.player.new_text()
            body += letter * ((limit - len(body)) // len(letter.encode()))
            body += "x" * (limit - len(body.encode()))
            for each in (body + "x", body):
                self.player.call(AGENTS[0], p.Send("cron", to, each))

    @move(agent=agents, rule=st.sampled_from(["address.name", "cap.body", "text.exact"]))
    def send_oddly(self, agent: str, rule: str) -> None:
        if self.player.can(rule):
            self.player.receive(agent, p.Claim("chat"))
            for request in _ODD_SENDS[rule]:
                self.player.call(agent, request)

    @move("cap.pending", agent=agents, to=recipients)
    def fill(self, agent: str, to: str) -> None:
        cap = self.player.limit("pending_cap")
        if cap is not None and cap <= _LARGEST_REACHABLE:
            all(self.send_new(agent, to) for _ in range(cap + 1))
            if sent := pick(self.player.tracker.sent, 0):
                self.player.call(agent, sent[0])

    @move("cap.keep", "list_mail", agent=agents, to=recipients)
    def outrun_keep(self, agent: str, to: str) -> None:
        keep = self.player.limit("keep")
        if keep is not None and keep <= _LARGEST_REACHABLE:
            for _ in range(keep + 1):
                self.send_new(agent, to)
                self.player.receive(agent, p.Claim(to))
            self.player.call(agent, p.ListMail(to))

    @move("crash.handover", "release", agent=agents, dying=flags, retry=flags)
    def fail_every_handover(self, agent: str, dying: bool, retry: bool) -> None:
        sent = self.send_new(agent, "flaky")
        for attempt in range(FAILED_HANDOVERS):
            messages = self.take_without_confirming(agent, "flaky")
            if dying and attempt == 1 and self.player.may_kill():
                self.player.world.kill(agent)
                self.player.outlast_leases()
                continue
            for mail in messages:
                self.player.call(agent, p.Release("flaky", mail.id))
        self.player.offer(agent, p.ListMail("flaky"))
        if sent and retry:
            self.player.offer(agent, p.Retry("flaky", sent.id))

    @move("clock", "delivery.waits", ms=st.sampled_from([SECOND_MS, DAY_MS, 400 * DAY_MS]))
    def jump(self, ms: int) -> None:
        self.player.wait(ms)

    @move("clock", "order.fifo", ms=st.sampled_from([1, 5 * SECOND_MS, DAY_MS]))
    def step_back(self, ms: int) -> None:
        self.player.world.advance(-ms)


class Runs(_MailboxMachine):
    """Runs of all kinds that pass mail and taint to each other."""

    def run(self, which: int) -> tuple[str, p.StartRun] | None:
        """Pick a live run, with its process. Runs are first started if there are fewer than two."""
        for agent, producer in zip(AGENTS, ("chat", "nightly"), strict=True):
            if len(self.player.tracker.runs) < len(AGENTS):
                self.start(agent, p.StartRun("", producer))
        return pick(list(self.player.tracker.runs.values()), which)

    def start(self, agent: str, request: p.StartRun) -> str | None:
        name = f"r{len(self.player.world.history.events)}"
        return name if self.player.offer(agent, replace(request, run=name)) else None

    def run_receive(self, agent: str, run: p.StartRun) -> None:
        self.player.receive(agent, p.Claim(run.producer, run.run))
        self.show_taint(agent, run)

    def show_taint(self, agent: str, run: p.StartRun) -> None:
        self.player.offer(agent, p.RunTaint(run.run))
        if self.player.can("taint.interlock"):
            self.player.offer(agent, p.Outward(run.run))

    def try_out(self, agent: str, request: p.StartRun) -> None:
        """Start a run that has mail waiting, have it send and claim, and end it."""
        self.send_new(agent, request.producer)
        if name := self.start(agent, request):
            self.player.call(agent, p.Send("user", "nightly", self.player.new_text(), run=name))
            if self.player.can("delivery.stopping"):
                self.player.receive(agent, p.Claim(request.producer, name, stopping=True))
            self.run_receive(*self.player.tracker.runs[name])
            self.player.offer(agent, p.EndRun(name))

    @move(
        "delivery.inbound",
        agent=agents,
        producer=recipients,
        scheduled=flags,
        inbound=st.sampled_from([None, None, "accept", "hold", "refuse"]),
    )
    def start_run(
        self, agent: str, producer: str, scheduled: bool, inbound: p.Inbound | None
    ) -> None:
        self.try_out(agent, p.StartRun("", producer, scheduled, inbound))

    @move("address.identity", agent=agents)
    def start_nameless_run(self, agent: str) -> None:
        self.try_out(agent, p.StartRun("", "chat", identity=False))

    @move("switch.off", agent=agents)
    def start_restricted_runs(self, agent: str) -> None:
        self.try_out(agent, p.StartRun("", "chat", messages=False))
        for allowlist in [], ["read_file"], ["message_send"]:
            self.try_out(agent, p.StartRun("", "chat", allowlist=allowlist))

    @move("end_run", which=numbers)
    def end_run(self, which: int) -> None:
        if run := self.run(which):
            self.player.call(run[0], p.EndRun(run[1].run))
            self.player.offer(AGENTS[0], p.Roster())

    @move(which=numbers, to=recipients)
    def exchange(self, which: int, to: str) -> None:
        if run := self.run(which):
            self.player.call(run[0], p.Send("user", to, self.player.new_text(), run=run[1].run))
            self.run_receive(*run)

    @move(agent=agents, producer=recipients)
    def join(self, agent: str, producer: str) -> None:
        self.start(agent, p.StartRun("", producer))
        self.player.offer(AGENTS[0], p.Roster())

    @move(which=numbers)
    def top_of_turn(self, which: int) -> None:
        if run := self.run(which):
            self.send_new(run[0], run[1].producer)
            self.run_receive(*run)

    @move("delivery.stopping", agent=agents)
    def start_and_stop(self, agent: str) -> None:
        self.try_out(agent, p.StartRun("", "chat"))

    @move("mark_read", which=numbers, private=flags, reader=numbers)
    def read_and_tell(self, which: int, private: bool, reader: int) -> None:
        run, other = self.run(which), self.run(reader)
        if run and other:
            self.player.call(run[0], p.MarkRead(run[1].run, private, not private))
            self.show_taint(*run)
            self.exchange(which, to=other[1].producer)
            self.run_receive(*other)

    @move("outward", which=numbers)
    def send_to_a_fixed_destination(self, which: int) -> None:
        if run := self.run(which):
            self.player.call(run[0], p.Outward(run[1].run, model_chosen=False))

    @move("plan", which=numbers, leaves=flags)
    def plan(self, which: int, leaves: bool) -> None:
        if run := self.run(which):
            self.player.call(run[0], p.Plan(run[1].run, planning=True))
            self.exchange(which, to="chat")
            if leaves:
                self.player.call(run[0], p.Plan(run[1].run, planning=False))

    @move("switch", "switch.off", which=numbers)
    def switch_off_awhile(self, which: int) -> None:
        if run := self.run(which):
            self.player.call(run[0], p.Switch(on=False))
            self.exchange(which, to="chat")
            self.player.offer(run[0], p.ListMail("chat"))
            self.player.call(run[0], p.Switch(on=True))

    def damage(self, which: int, *damages: p.Damage) -> None:
        if run := self.run(which):
            for damage in damages:
                request = p.Send("user", run[1].producer, self.player.new_text(), run=run[1].run)
                if sent := self.player.offer(run[0], request):
                    self.player.call(run[0], p.Tamper(request.to, sent.id, damage))
                self.player.receive(run[0], p.Claim(request.to))

    @move("tamper", "taint.unknown", which=numbers)
    def remove_taint(self, which: int) -> None:
        self.damage(which, "no-taint")

    @move("tamper", "taint.partial", which=numbers)
    def spoil_taint(self, which: int) -> None:
        self.damage(which, "half-taint", "mistyped-taint")

    @move("tamper", "store.poison", which=numbers)
    def poison(self, which: int) -> None:
        self.damage(which, "garbage", "redirect")
