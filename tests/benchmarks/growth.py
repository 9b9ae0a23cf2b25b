"""Time and peak memory of each command, on a store of the usual size and on one ten times that.

    python tests/benchmarks/growth.py [--store files|sqlite]

The usual store has 10 mailboxes of 50 messages, 20 sessions and 10,000 lines of ledger.
"""

import argparse
import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from mailwright import Mailbox, Settings, open_store
from mailwright._stores.interface.tables import Changes
from mailwright.sessions import Sessions

TURNS = 3
MCP_REQUESTS = [
    {"method": "initialize", "params": {"protocolVersion": "2025-06-18", "capabilities": {}}},
    {"method": "tools/list"},
]


def commands(store):
    return {
        "msg send": ["msg", "send", "spare", "hello"],
        "msg list": ["msg", "list"],
        "msg receive": ["msg", "receive", "box0"],
        "msg retry --all": ["msg", "retry", "--all"],
        "session list": ["session", "list"],
        "session ledger": ["session", "ledger"],
        "status": ["status"],
        "mcp": ["mcp", "--as", "box1"],
        "migrate": ["migrate", "files" if store == "sqlite" else "sqlite"],
    }


def fill(home, store, scale):
    home.mkdir()
    config = f'[messages]\nenabled = true\nstore = "{store}"\n'
    (home / "config.toml").write_text(config)
    with Mailbox(open_store(store, home / "messages"), Settings(enabled=True)) as mailbox:
        for number in range(500 * scale):
            mailbox.send(f"box{number // 50}", f"{number} {'x' * 200}", sender="nightly")
    with contextlib.closing(open_store(store, home / "messages")) as opened:
        sessions, now = Sessions(opened), datetime.now(UTC)
        for number in range(20 * scale):
            sessions.register(f"s{number}", name=f"s{number}", agent="bot", workspace="main")
        record = {"v": 1, "at": f"{now:%FT%T.000Z}", "event": "accepted", "sender": "s0"}
        line = json.dumps(record | {"target": "s1", "text": "x" * 200})
        for _ in range(10 * scale):
            with opened.tables.transaction() as tables:
                tables.commit(Changes(lines=[(f"{now:%Y-%m}", line)] * 1000))
        sessions.leave()


def measure(filled, arguments):
    """Milliseconds and megabytes, on a copy of the store."""
    home = Path(shutil.copytree(filled, filled.with_name("copy")))
    requests = [{"jsonrpc": "2.0", "id": n, **each} for n, each in enumerate(MCP_REQUESTS)]
    (home / "input").write_text("".join(f"{json.dumps(each)}\n" for each in requests))
    os.sync()
    # Forked from here, it would start with our own peak.
    timed = ["/usr/bin/time", "--format=%M", f"--output={home}/peak", sys.executable]
    with (home / "input").open() as stdin:
        began = time.perf_counter()
        subprocess.run(
            [*timed, "-m", "mailwright", *arguments],
            env={"HOME": home, "MAILWRIGHT_HOME": home},
            stdin=stdin,
            stdout=subprocess.DEVNULL,
            check=True,
        )
    figures = (time.perf_counter() - began) * 1000, int((home / "peak").read_text()) / 1024
    shutil.rmtree(home)
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", choices=("files", "sqlite"), default="files")
    store = parser.parse_args().store
    print("| command | ms | at ten times the size | MB | at ten times the size |")
    print("| --- " + "| ---: " * 4 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        homes = [Path(scratch, name) for name in ("usual", "large")]
        for home, scale in zip(homes, (1, 10), strict=True):
            fill(home, store, scale)
        for name, arguments in commands(store).items():
            turns = [[measure(home, arguments) for home in homes] for _ in range(TURNS)]
            cells = [
                statistics.median(turn[size][unit] for turn in turns)
                for unit in (0, 1)
                for size in (0, 1)
            ]
            print(f"| `{name}` | " + " | ".join(f"{cell:,.0f}" for cell in cells) + " |")


if __name__ == "__main__":
    main()
