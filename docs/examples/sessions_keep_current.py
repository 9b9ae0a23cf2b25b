"""Two sessions, each in its own process, keep each other current.

Run it with `python docs/examples/sessions_keep_current.py`. It works in a temporary home, and a
few fixed tool calls stand in for each model.
"""

import os
import subprocess
import sys
import tempfile

from mailwright.sessions import open_sessions


def ui_host():
    with open_sessions() as sessions:
        ui = sessions.register("ui", name="Login page", agent="demo", workspace="shop")
        print("ready", flush=True)

        if ui.wait(timeout_seconds=60) and (turn := ui.wake()):
            print(f"The ui session's model is shown:\n{turn.text}\n")
            ui.acknowledge(turn.ids)
            reply = {"target": turn.messages[0].sender, "text": "The form now posts tenant_id."}
            ui.tools["send_session_message"](reply)
            ui.settle("Renamed org_id to tenant_id in LoginForm.")


def api_host():
    command = [sys.executable, __file__, "ui"]
    with (
        open_sessions() as sessions,
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as other,
    ):
        api = sessions.register("api", name="Tenant API", agent="demo", workspace="shop")
        other.stdout.readline()

        # The mention connects both sessions, and tells the model the other's key.
        turn = api.begin_turn("Rename org_id to tenant_id, and tell @session[Login page].")
        print(f"The api session's model is shown:\n{turn.text}\n")
        news = {"target": turn.mentions[0].key, "text": "org_id is now tenant_id in POST /login."}
        api.tools["send_session_message"](news)
        progress = api.tools["read_session"]({"target": "ui", "wait": True})
        api.settle("Renamed the field and told the login page.")
        print(other.stdout.read(), end="")
        print(f"The api session watched the other:\n{progress}\n")

        # The reply came during that turn, so it was held and has started the next one.
        turn = api.wake()
        print(f"The api session's model is shown:\n{turn.text}")
        api.acknowledge(turn.ids)
        api.settle("Both sides agree.")


if __name__ == "__main__":
    if sys.argv[1:] == ["ui"]:
        ui_host()
    else:
        with tempfile.TemporaryDirectory() as home:
            os.environ |= {"MAILWRIGHT_HOME": home, "MAILWRIGHT_MESSAGES_DIR": f"{home}/messages"}
            api_host()
