"""State machines for the `mailbox` profile."""

from hypothesis import strategies as st
from msgspec.structs import replace

from mailwright_conformance.generated.machine import (
    Machine,
    agents,
    flags,
    move,
    numbers,
    pick,
    seldom,
)
from mailwright_conformance.generated.player import AGENTS
from mailwright_conformance.limits import DAY_MS, FAILED_HANDOVERS, NAME_CHARACTERS, SECOND_MS
from mailwright_sim import protocol as p

_LARGEST_REACHABLE = 100
_LARGEST_BODY_BYTES = 1 << 20
_ODD_SENDS = [
    ("address.name", p.Send("nightly", "Chat", "hi")),
    ("address.name", p.Send("night ly", "chat", "hi")),
    ("address.name", p.Send("n" * NAME_CHARACTERS, "chat", "hi")),
    ("address.name", p.Send("n" * (NAME_CHARACTERS + 1), "chat", "hi")),
    ("cap.body", p.Send("nightly", "chat", " \n")),
    ("text.exact", p.Send("nightly", "chat", " é\r\n🙂 ")),
    ("text.exact", p.Send("nightly", "chat", "a\0b")),
]

recipients = st.sampled_from(["chat", "chat", "chat", "nightly"])


class _Mailbox(Machine):
    def send_new(self, agent: str, to: str) -> p.Sent | None:
        return self.player.offer(agent, p.Send("cron", to, self.new_text()))

    def take_without_confirming(self, agent: str, to: str) -> list[p.Delivery]:
        result = self.player.offer(agent, p.Claim(to))
        return result.messages if result else []

    @move(agent=agents, to=recipients)
    def send(self, agent: str, to: str) -> None:
        self.send_new(agent, to)

    @move("dismiss", agent=agents, which=st.integers(0, 3))
    def dismiss(self, agent: str, which: int) -> None:
        if sent := pick(self.player.sent, which):
            self.player.call(agent, p.Dismiss(sent[0].to, sent[1]))

    @move("list_mail", agent=agents, to=recipients)
    def list_mail(self, agent: str, to: str) -> None:
        self.player.call(agent, p.ListMail(to))

    @move("delivery.waits", agent=agents, happens=seldom)
    def restart(self, agent: str, happens: bool) -> None:
        if happens:
            self.player.kill(agent)


class Traffic(_Mailbox):
    """Mail at the mailbox's limits, with handovers that fail and a clock that jumps."""

    @move(agent=agents, to=recipients)
    def receive(self, agent: str, to: str) -> None:
        self.player.receive(agent, p.Claim(to))

    @move("confirm", agent=agents, to=recipients)
    def claim(self, agent: str, to: str) -> None:
        self.take_without_confirming(agent, to)

    @move("confirm", which=numbers, fails=flags, by_another=seldom)
    def end_claim(self, which: int, fails: bool, by_another: bool) -> None:
        if claim := pick(self.player.claims, which):
            agent, to, id = claim
            if by_another and self.can("crash.handover"):
                agent = AGENTS[agent == AGENTS[0]]
            self.player.offer(agent, (p.Release if fails else p.Confirm)(to, id))

    @move(agent=agents, which=st.integers(0, 2), field=st.sampled_from([0, 0, 0, 1, 2, 3]))
    def send_again(self, agent: str, which: int, field: int) -> None:
        if sent := pick(self.player.sent, which):
            changes = [{}, {"sender": "other"}, {"to": "other"}, {"reply_to": sent[1]}][field]
            self.player.call(agent, replace(sent[0], **changes))

    @move("cap.body", to=recipients, letter=st.sampled_from("xé"))
    def send_at_the_size_limit(self, to: str, letter: str) -> None:
        limit = self.player.limit("max_body_bytes") or 0
        if len(self.new_text()) <= limit <= _LARGEST_BODY_BYTES:
            body = self.new_text()
            body += letter * ((limit - len(body)) // len(letter.encode()))
            body += "x" * (limit - len(body.encode()))
            for each in (body + "x", body):
                self.player.call(AGENTS[0], p.Send("cron", to, each))

    @move(odd=st.sampled_from(_ODD_SENDS))
    def send_oddly(self, odd: tuple[str, p.Send]) -> None:
        if self.can(odd[0]):
            self.player.call(AGENTS[0], odd[1])

    @move("cap.pending", agent=agents, to=recipients)
    def fill(self, agent: str, to: str) -> None:
        cap = self.player.limit("pending_cap")
        if cap is not None and cap <= _LARGEST_REACHABLE:
            all(self.send_new(agent, to) for _ in range(cap + 1))
            if sent := pick(self.player.sent, 0):
                self.player.call(agent, sent[0])

    @move("cap.keep", "list_mail", agent=agents, to=recipients)
    def outrun_keep(self, agent: str, to: str) -> None:
        keep = self.player.limit("keep")
        if keep is not None and keep <= _LARGEST_REACHABLE:
            for _ in range(keep + 1):
                self.send_new(agent, to)
                self.player.receive(agent, p.Claim(to))
            self.player.call(agent, p.ListMail(to))

    @move("crash.handover", "release", agent=agents, dying=seldom, retry=flags)
    def fail_every_handover(self, agent: str, dying: bool, retry: bool) -> None:
        sent = self.send_new(agent, "flaky")
        for attempt in range(FAILED_HANDOVERS):
            messages = self.take_without_confirming(agent, "flaky")
            if dying and attempt == 1:
                self.player.kill(agent)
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


class Runs(_Mailbox):
    """Runs of all kinds that pass mail and taint to each other."""

    def run(self, which: int) -> tuple[str, p.StartRun] | None:
        """One of the live runs. There are always two to choose from, if they can be started."""
        for agent, producer in zip(AGENTS, ("chat", "nightly"), strict=True):
            if len(self.player.runs) < len(AGENTS):
                self.start(agent, p.StartRun("", producer))
        return pick(list(self.player.runs.values()), which)

    def start(self, agent: str, request: p.StartRun) -> None:
        self.player.call(agent, replace(request, run=f"r{len(self.player.world.history.events)}"))

    def run_receive(self, agent: str, run: p.StartRun, stopping: bool = False) -> None:
        self.player.receive(agent, p.Claim(run.producer, run.run, stopping))
        self.player.offer(agent, p.RunTaint(run.run))

    @move(
        agent=agents,
        producer=recipients,
        scheduled=flags,
        inbound=st.sampled_from([None, None, "accept", "accept", "hold", "refuse"]),
        lack=st.sampled_from(
            [{}, {}, {"identity": False}, {"messages": False}, {"allowlist": ["read_file"]}]
        ),
    )
    def start_run(
        self,
        agent: str,
        producer: str,
        scheduled: bool,
        inbound: p.Inbound | None,
        lack: dict[str, object],
    ) -> None:
        self.start(agent, replace(p.StartRun("", producer, scheduled, inbound), **lack))
        self.exchange(which=0, to=producer)

    @move("end_run", which=numbers)
    def end_run(self, which: int) -> None:
        if run := self.run(which):
            self.player.call(run[0], p.EndRun(run[1].run))
            self.player.offer(AGENTS[0], p.Roster())

    @move(which=numbers, to=recipients)
    def exchange(self, which: int, to: str) -> None:
        if run := self.run(which):
            self.player.call(run[0], p.Send("user", to, self.new_text(), run=run[1].run))
            self.run_receive(*run)

    @move(which=numbers, stopping=seldom)
    def top_of_turn(self, which: int, stopping: bool) -> None:
        if run := self.run(which):
            self.run_receive(*run, stopping)

    @move("mark_read", which=numbers, private=flags, reader=numbers)
    def read_and_tell(self, which: int, private: bool, reader: int) -> None:
        run, other = self.run(which), self.run(reader)
        if run and other:
            self.player.call(run[0], p.MarkRead(run[1].run, private, not private))
            self.exchange(which, to=other[1].producer)
            self.run_receive(*other)

    @move("outward", which=numbers, fixed=seldom)
    def outward(self, which: int, fixed: bool) -> None:
        if run := self.run(which):
            self.player.call(run[0], p.Outward(run[1].run, model_chosen=not fixed))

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

    @move(
        "tamper",
        which=numbers,
        harm=st.sampled_from(
            [
                ("taint.unknown", "no-taint"),
                ("taint.partial", "half-taint"),
                ("taint.partial", "mistyped-taint"),
                ("store.poison", "garbage"),
                ("store.poison", "redirect"),
            ]
        ),
    )
    def tamper(self, which: int, harm: tuple[str, p.Damage]) -> None:
        if self.can(harm[0]) and (run := self.run(which)):
            request = p.Send("user", "chat", self.new_text(), run=run[1].run)
            if sent := self.player.offer(run[0], request):
                self.player.call(run[0], p.Tamper("chat", sent.id, harm[1]))
