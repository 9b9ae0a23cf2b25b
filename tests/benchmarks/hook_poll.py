"""What an empty poll by the hook costs, beside `mailwright msg list` on the same store."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import mailwright

ROUNDS = 60
PROGRAM = Path(sys.executable).with_name("mailwright")
EVENT = b'{"hook_event_name": "UserPromptSubmit", "session_id": "1"}'
COMMANDS = ("msg list", "hook --as chat")


def seconds_for(command):
    started = time.perf_counter()
    subprocess.run([PROGRAM, *command.split()], input=EVENT, capture_output=True, check=True)
    return time.perf_counter() - started


def main():
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(MAILWRIGHT_HOME=home, MAILWRIGHT_MESSAGES_DIR=f"{home}/messages")
        Path(home, "config.toml").write_text('[messages]\nenabled = true\ninbound = "accept"\n')
        with mailwright.open_mailbox() as mailbox:
            for number in range(100):
                mailbox.send("chat", f"{number:200}", sender="nightly")
                mailbox.claim("chat").confirm()
        rounds = [[seconds_for(command) for command in COMMANDS] for _ in range(ROUNDS)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    print("| command | median ms | ratio |\n| --- | ---: | ---: |")
    for command, median in zip(COMMANDS, medians, strict=True):
        print(f"| `mailwright {command}` | {median * 1000:.0f} | {median / medians[0]:.2f} |")


if __name__ == "__main__":
    main()
