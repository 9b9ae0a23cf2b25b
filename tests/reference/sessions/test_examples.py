import subprocess
import sys

from project import DOCS

EXAMPLES = DOCS / "examples"


def run(name):
    done = subprocess.run(
        [sys.executable, EXAMPLES / name], capture_output=True, text=True, timeout=200
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_two_sessions_keep_each_other_current():
    output = run("sessions_keep_current.py")
    assert "> org_id is now tenant_id in POST /login." in output
    assert "> Answer: Renamed org_id to tenant_id in LoginForm." in output
    assert "> The form now posts tenant_id." in output


def test_work_is_handed_off():
    assert "> apple\n> pear\n> quince\n" in run("sessions_hand_off.py")
