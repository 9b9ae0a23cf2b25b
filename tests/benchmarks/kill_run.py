"""Senders and claimers move messages through one mailbox while they are killed at random.

    python tests/benchmarks/kill_run.py [--messages 10000] [--store files|sqlite|URL]

Each process appends what it does to one log, which is judged once the mailbox has drained.
"""

import argparse
import multiprocessing
import os
import random
import resource
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

from mailwright import Mailbox, Refused, Settings, open_store

WORKERS = 8
DESCRIPTORS = 64
SETTINGS = Settings(enabled=True)
MEAN_SECONDS_BETWEEN_KILLS = 0.03
CHANCE_OF_DYING_WITH_MAIL = 0.03
PATIENCE_SECONDS = 60

processes = multiprocessing.get_context("fork")


class CheckContext:
    def __init__(self, folder, store, messages, seed):
        self.open_store = lambda: open_store(store, folder / "store")
        self.log_path = folder / "log"
        self.log = os.open(self.log_path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        self.share = -(-messages // WORKERS)
        self.progress = processes.RawArray("i", WORKERS)
        self.recipient = f"chat-{os.getpid()}"
        self.random = random.Random(seed)
        self.largest_backlog = 0
        self.workers = {}

    def note(self, event, id="-", pid=None):
        os.write(self.log, f"{event} {pid or os.getpid()} {id}\n".encode())

    def send(self, mailbox, slot, chance):
        while self.progress[slot] < self.share:
            try:
                sent = mailbox.send(self.recipient, f"{self.progress[slot]:200}", sender=f"s{slot}")
            except Refused as refused:
                if refused.refusal != "full":
                    raise
                time.sleep(0.01)
            else:
                self.note("acknowledged", sent.id)
                self.progress[slot] += 1

    def receive(self, mailbox, slot, chance):
        run = mailbox.run(self.recipient, scheduled=True)
        while run.wait():
            claim = run.claim(limit=chance.randint(1, 3))
            ids = [delivery.message.id for delivery in claim]
            for id in ids:
                self.note("claimed", id)
            time.sleep(chance.uniform(0, 0.06) if ids else 0)
            if ids and chance.random() < CHANCE_OF_DYING_WITH_MAIL:
                self.note("killed")
                os.kill(os.getpid(), signal.SIGKILL)
            for id in ids:
                self.note("confirming", id)
                claim.confirm(id)
                self.note("confirmed", id)

    def start(self, job, slot):
        chance = random.Random(self.random.random())

        def work():
            resource.setrlimit(resource.RLIMIT_NOFILE, (DESCRIPTORS, DESCRIPTORS))
            job(Mailbox(self.open_store(), SETTINGS), slot, chance)

        self.workers[job, slot] = processes.Process(target=work)
        self.workers[job, slot].start()

    def kill(self, worker):
        self.note("killed", pid=worker.pid)
        worker.kill()
        worker.join()

    def restart_the_dead(self):
        for (job, slot), worker in list(self.workers.items()):
            assert worker.exitcode in (None, 0, -signal.SIGKILL), "a worker failed"
            if worker.exitcode == -signal.SIGKILL:
                worker.close()
                self.start(job, slot)

    def backlog(self):
        """Counted under the mailbox's lock. What was set aside is retried, as a person would."""
        store = self.open_store()
        with Mailbox(store, SETTINGS) as mailbox:
            with store.mail.transaction(self.recipient, durable=False) as transaction:
                entries = transaction.entries()
            for entry in entries:
                if entry.status == "set-aside":
                    mailbox.retry(self.recipient, entry.id)
        self.largest_backlog = max(self.largest_backlog, len(entries))
        return len(entries)

    def run(self):
        for slot in range(WORKERS):
            self.start(self.send, slot)
            self.start(self.receive, slot)
        state, deadline = None, 0
        try:
            while (now := (sum(self.progress), self.backlog())) != (self.share * WORKERS, 0):
                if now != state:
                    state, deadline = now, time.monotonic() + PATIENCE_SECONDS
                assert time.monotonic() < deadline, "the mailbox is stuck"
                time.sleep(self.random.expovariate(1 / MEAN_SECONDS_BETWEEN_KILLS))
                if (victim := self.random.choice(list(self.workers.values()))).is_alive():
                    self.kill(victim)
                self.restart_the_dead()
        finally:
            for worker in self.workers.values():
                self.kill(worker)
        return [line.split() for line in self.log_path.read_text().splitlines()]


def judge(events):
    """A confirm whose process was killed inside it counts if nobody was offered the mail again."""
    acknowledged, dying = set(), set()
    confirms, latest, holder = Counter(), {}, {}
    holding = defaultdict(set)
    taken_wrongly = 0
    for event, pid, id in events:
        if event == "acknowledged":
            acknowledged.add(id)
        elif event == "killed":
            dying.add(pid)
        elif event == "claimed":
            taken_wrongly += confirms[id] > 0 or (id in holder and holder[id] not in dying)
            holder[id] = pid
            holding[pid].add(id)
        elif event == "confirming":
            holding[pid].discard(id)
        elif event == "confirmed":
            confirms[id] += 1
        if event in ("claimed", "confirming", "confirmed"):
            latest[id] = event
    confirms.update(id for id, event in latest.items() if event == "confirming")
    midway = {pid for pid, ids in holding.items() if ids}
    return {
        "acknowledged": len(acknowledged),
        "not confirmed exactly once": sum(confirms[id] != 1 for id in acknowledged),
        "claimed while held or after a confirm": taken_wrongly,
        "kills": len(dying),
        "kills between claim and confirm": len(midway),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=10_000)
    parser.add_argument("--store", default="files")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        trial = CheckContext(Path(folder), options.store, options.messages, options.seed)
        found = judge(trial.run())
    found[f"largest backlog (cap {SETTINGS.pending_cap})"] = trial.largest_backlog
    found["descriptors allowed to each process"] = DESCRIPTORS
    found["seconds"] = round(time.monotonic() - started)
    print("| measure | value |\n| --- | ---: |")
    for name, value in found.items():
        print(f"| {name} | {value:,} |")
    held = (
        found["acknowledged"] >= options.messages
        and not found["not confirmed exactly once"]
        and not found["claimed while held or after a confirm"]
        and trial.largest_backlog <= SETTINGS.pending_cap
    )
    sys.exit(0 if held else 1)


if __name__ == "__main__":
    main()
