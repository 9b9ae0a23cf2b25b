"""What a session send costs as the ledger and the number of sessions grow.

    python tests/benchmarks/session_send.py [--store files|sqlite] [--sends N]

Each session is a process that waits for mail, as an idle host does. Sends go round a ring of all
the sessions. The three stores take turns, one send each, so that load on the machine falls on all
alike. A round trip lasts until the target has woken, acknowledged the message and settled.
"""

import argparse
import contextlib
import multiprocessing
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from mailwright import open_store
from mailwright._stores.interface.tables import Changes
from mailwright.sessions import Sessions

SIZES = [(100, 20), (100_000, 20), (100, 200)]
"""Ledger lines and sessions. The first is the base of the ratios."""
TEXT = "x" * 200
FORK = multiprocessing.get_context("fork")
FIRST_SEND = """
import sys, time, pathlib
from mailwright import open_store
from mailwright.sessions import Sessions
began = time.perf_counter()
sessions = Sessions(open_store(sys.argv[1], pathlib.Path(sys.argv[2])))
sessions.verbs("s0").send("s1", sys.argv[3])
print(time.perf_counter() - began)
"""


class Case:
    def __init__(self, kind, folder, ledger_lines, session_count):
        self.kind, self.folder = kind, folder
        self.name = f"{ledger_lines:,} ledger lines, {session_count} sessions"
        self.now = FORK.RawValue("d", time.time())
        self.ready = FORK.Semaphore(0)
        self.keys = [f"s{number}" for number in range(session_count)]
        self.hosts = [FORK.Process(target=self._host, args=[key], daemon=True) for key in self.keys]
        self.sends, self.round_trips, self.first_sends = [], [], []
        self._fill_ledger(ledger_lines)
        for host in self.hosts:
            host.start()
            self._await_host()
        self.sessions = self._open()

    def close(self):
        for host in self.hosts:
            host.kill()
            host.join()

    def _clock(self):
        return datetime.fromtimestamp(self.now.value, UTC)

    def _open(self):
        return Sessions(open_store(self.kind, self.folder), clock=self._clock)

    def _host(self, key):
        sessions = self._open()
        session = sessions.register(key, name=key, agent="bot", workspace="main")
        sessions.connect(key)
        while True:
            self.ready.release()
            session.wait()
            session.acknowledge(session.begin_turn("A person's prompt resets the hops.").ids)
            session.settle(TEXT)

    def _await_host(self):
        if not self.ready.acquire(timeout=30):
            sys.exit("a session's process has stopped answering")

    def _fill_ledger(self, count):
        line = f'{{"v":1,"at":"","event":"accepted","sender":"s0","target":"s1","text":"{TEXT}"}}'
        with contextlib.closing(open_store(self.kind, self.folder)) as store:
            for done in range(0, count, 1000):
                with store.tables.transaction() as tables:
                    lines = [(f"{self._clock():%Y-%m}", line)] * min(1000, count - done)
                    tables.commit(Changes(lines=lines))

    def send(self):
        sender, target = (self.keys[(len(self.sends) + step) % len(self.keys)] for step in (0, 1))
        self.now.value += 31 / len(self.keys)  # A lap outlasts the window for duplicates.
        began = time.perf_counter()
        self.sessions.verbs(sender).send(target, TEXT)
        self.sends.append(time.perf_counter() - began)
        self._await_host()
        self.round_trips.append(time.perf_counter() - began)

    def send_from_new_process(self):
        text = f"first {len(self.first_sends)}"
        command = [sys.executable, "-c", FIRST_SEND, self.kind, self.folder, text]
        self.first_sends.append(float(subprocess.check_output(command)))
        self._await_host()

    def figures_ms(self):
        medians = map(statistics.median, (self.sends, self.round_trips, self.first_sends))
        return [1000 * seconds for seconds in (statistics.mean(self.sends), *medians)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--store", choices=["files", "sqlite"], default="files")
    parser.add_argument("--sends", type=int, default=600)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        cases = []
        for number, size in enumerate(SIZES):
            cases.append(Case(options.store, Path(folder, str(number)), *size))
            stack.callback(cases[-1].close)
        for _ in range(options.sends):
            for case in cases:
                case.send()
        for _ in range(7):
            for case in cases:
                case.send_from_new_process()
    report(*cases)


def report(base, *others):
    print("| store at the start | send, mean | send, median | round trip | first of a process |")
    print("| --- | --- | --- | --- | --- |")
    print(f"| {base.name} | " + " | ".join(f"{ms:.2f} ms" for ms in base.figures_ms()) + " |")
    for case in others:
        pairs = zip(case.figures_ms(), base.figures_ms(), strict=True)
        cells = (f"{ms:.2f} ms (**{ms / base_ms:.2f}**)" for ms, base_ms in pairs)
        print(f"| {case.name} | " + " | ".join(cells) + " |")


if __name__ == "__main__":
    main()
