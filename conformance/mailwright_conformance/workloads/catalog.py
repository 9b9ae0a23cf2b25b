"""The workloads: what each can judge, and what it needs of a backend."""

from dataclasses import dataclass
from typing import Literal

from mailwright_conformance.workloads.machines import guards, mailbox, sessions
from mailwright_conformance.workloads.machines.base import Machine
from mailwright_sim.protocol import Profile


@dataclass(frozen=True)
class Workload:
    """`rules` are those that its moves aim at. It makes `runs` runs for each unit of effort."""

    name: str
    side: Literal["mailbox", "sessions"]
    machine: type[Machine]
    runs: int
    rules: tuple[str, ...]
    operations: tuple[str, ...]
    clock: bool = False

    def unmet(self, profile: Profile) -> str | None:
        """Why it cannot run on this backend, if it cannot."""
        if missing := [op for op in self.operations if op not in profile.operations]:
            return f"the backend does not offer `{missing[0]}`"
        return "the backend does not take our clock" if self.clock and not profile.clock else None


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


_HOSTING = _words("register connect send_message wake settle")

WORKLOADS = (
    Workload(
        "mailbox-traffic",
        "mailbox",
        mailbox.Traffic,
        runs=24,
        rules=_words(
            "address.name delivery.waits delivery.once cap.pending cap.body cap.keep dedup.pending "
            "dismiss.unread order.fifo crash.handover text.exact"
        ),
        operations=("send", "claim"),
    ),
    Workload(
        "mailbox-runs",
        "mailbox",
        mailbox.Runs,
        runs=24,
        rules=_words(
            "address.identity delivery.stopping delivery.inbound delivery.label roster.live "
            "switch.off switch.planning taint.stamp taint.merge taint.unknown taint.wrap "
            "taint.interlock taint.partial store.poison"
        ),
        operations=("send", "claim", "start_run"),
    ),
    Workload(
        "session-landing",
        "sessions",
        sessions.Landing,
        runs=14,
        rules=_words(
            "land.idle land.running land.held land.envelope expiry.held cap.message ledger.record "
            "ledger.retention order.fifo crash.handover"
        ),
        operations=_HOSTING,
    ),
    Workload(
        "session-reach",
        "sessions",
        sessions.Reach,
        runs=14,
        rules=_words(
            "reach.switch reach.list reach.terminal reach.mention reach.dormant read.summary "
            "read.wait land.envelope taint.sessions"
        ),
        operations=_HOSTING,
    ),
    Workload(
        "session-floods",
        "sessions",
        guards.Floods,
        runs=12,
        rules=_words("rate.bucket dedup.window breaker.trips breaker.resets ledger.record"),
        operations=_HOSTING,
        clock=True,
    ),
    Workload(
        "session-chains",
        "sessions",
        guards.Chains,
        runs=10,
        rules=_words("hops.limit hops.human hops.start start.session taint.sessions"),
        operations=(*_HOSTING, "begin_turn"),
        clock=True,
    ),
    Workload(
        "session-clock",
        "sessions",
        guards.UnsteadyClock,
        runs=6,
        rules=("clock.steps",),
        operations=_HOSTING,
        clock=True,
    ),
)
