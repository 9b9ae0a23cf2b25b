"""A session hands work to another agent with start_session, and gets the answer as a message.

Run it with `python docs/examples/sessions_hand_off.py`. It works in a temporary home. The other
agent is `sort`, since any program that reads stdin and prints an answer will do.
"""

import os
import tempfile
from pathlib import Path

from mailwright.sessions import open_sessions

CONFIG = """
[agents.sorter]
description = "Sorts the lines of its task"
command = ["sort"]
"""


def main():
    with open_sessions() as sessions:
        lead = sessions.register("lead", name="Release notes", agent="demo", workspace="shop")
        sessions.connect("lead")

        lead.begin_turn("Have the sorter put these in order: pear, apple, quince.")
        print(lead.tools["start_session"]({"agent": "sorter", "task": "pear\napple\nquince\n"}))
        lead.settle("Handed the list to the sorter.")

        # The started session outlives that turn, and its answer starts the next.
        if lead.wait(timeout_seconds=60) and (turn := lead.wake()):
            print(turn.text)
            lead.acknowledge(turn.ids)
            print(f"The sorter reports no taint, so this conversation is now {lead.taint}.")
            lead.settle("The list is in order.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        Path(home, "config.toml").write_text(CONFIG)
        os.environ |= {"MAILWRIGHT_HOME": home, "MAILWRIGHT_MESSAGES_DIR": f"{home}/messages"}
        main()
