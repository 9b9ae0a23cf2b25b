"""What a session send costs as the ledger and the number of sessions grow.

    python tests/benchmarks/session_send.py [--store files|sqlite] [--sends N]

The four stores take turns, one send each, so that load on the machine falls on all alike. Sends go
round a ring of all the sessions, and each is then delivered and acknowledged. Only the send is
timed. The mean includes the journal's snapshots.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from mailwright import open_store
from mailwright._stores.tables import Changes
from mailwright.sessions import Sessions

CASES = {
    "100 ledger lines": (100, 20),
    "100,000 ledger lines": (100_000, 20),
    "20 sessions": (100, 20),
    "200 sessions": (100, 200),
}
TEXT = "x" * 200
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
        self.now = datetime.now(UTC)
        self.store = open_store(kind, folder)
        self.sessions = Sessions(self.store, clock=lambda: self.now)
        self.ring = [self._host(f"s{number}") for number in range(session_count)]
        self.seconds = []
        self.first_seconds = []
        self._fill_ledger(ledger_lines)

    def _host(self, key):
        session = self.sessions.register(key, name=key, agent="bot", workspace="main")
        self.sessions.connect(key)
        return session

    def _fill_ledger(self, count):
        line = f'{{"v":1,"at":"","event":"accepted","sender":"s0","target":"s1","text":"{TEXT}"}}'
        for done in range(0, count, 1000):
            with self.store.tables.transaction() as tables:
                lines = [(f"{self.now:%Y-%m}", line)] * min(1000, count - done)
                tables.commit(Changes(lines=lines))

    def send(self):
        number = len(self.seconds)
        sender, target = (self.ring[(number + step) % len(self.ring)] for step in (0, 1))
        self.now += timedelta(seconds=400 / len(self.ring))  # No limit ever comes into it.
        began = time.perf_counter()
        sender.verbs.send(target.key, TEXT)
        self.seconds.append(time.perf_counter() - began)
        target.acknowledge(target.begin_turn("A person's prompt resets the hops.").ids)
        target.settle(TEXT)

    def send_from_new_process(self):
        text = f"first {len(self.first_seconds)}"
        command = [sys.executable, "-c", FIRST_SEND, self.kind, self.folder, text]
        self.first_seconds.append(float(subprocess.check_output(command)))

    def figures_ms(self):
        figures = statistics.mean(self.seconds), statistics.median(self.seconds)
        return [1000 * each for each in (*figures, statistics.median(self.first_seconds))]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--store", choices=["files", "sqlite"], default="files")
    parser.add_argument("--sends", type=int, default=1000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        cases = {
            name: Case(options.store, Path(folder, str(number)), *size)
            for number, (name, size) in enumerate(CASES.items())
        }
        for _ in range(options.sends):
            for case in cases.values():
                case.send()
        for _ in range(7):
            for case in cases.values():
                case.send_from_new_process()
        report({name: case.figures_ms() for name, case in cases.items()})


def report(figures):
    print("| store at the start | mean, ms | median, ms | a new process's first send, ms |")
    print("| --- | --- | --- | --- |")
    names = list(figures)
    for small, large in (names[:2], names[2:]):
        for name in (small, large):
            print(f"| {name} | " + " | ".join(f"{ms:.2f}" for ms in figures[name]) + " |")
        ratios = (big / little for little, big in zip(figures[small], figures[large], strict=True))
        print("| ratio | " + " | ".join(f"**{ratio:.2f}**" for ratio in ratios) + " |")


if __name__ == "__main__":
    main()
