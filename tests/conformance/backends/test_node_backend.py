"""The Node.js example shares no code with the reference, so a failure here may be a false alarm."""

import json
import shlex

from mailwright_conformance.rules import PROFILES
from project import DOCS

EXAMPLE = DOCS / "examples/node"


def check(mailwright, program, script, *arguments):
    command = shlex.join([program("node"), str(script)])
    return mailwright("check", "--backend", f"cmd:{command}", *arguments)


def test_every_rule_of_both_profiles_passes(mailwright, program, tmp_path, check_selection):
    report = tmp_path / "report.json"
    selection = check_selection or ["--require", "mailbox", "--require", "sessions"]

    done = check(mailwright, program, EXAMPLE / "backend.js", *selection, "--json", report)

    assert done.returncode == 0, done.stdout + done.stderr
    rules = json.loads(report.read_text())["rules"]
    passed = {rule["id"] for rule in rules if rule["verdict"] == "pass"}
    assert passed == {*PROFILES["mailbox"], *PROFILES["sessions"]}


def test_its_lock_outlives_a_killed_holder(mailwright, program, tmp_path):
    """Neither profile kills a process in mid-request, so a copy claims the rules that do."""
    for source in EXAMPLE.glob("*.js"):
        text = source.read_text(encoding="utf-8").replace(
            'claims: ["mailbox", "sessions"]',
            'claims: ["mailbox", "sessions", "crash.send", "crash.unblocked"]',
        )
        (tmp_path / source.name).write_text(text, encoding="utf-8")
    rules = ["--rule", "crash.send", "--rule", "crash.unblocked", "--require", "crash.unblocked"]

    done = check(mailwright, program, tmp_path / "backend.js", *rules)

    assert done.returncode == 0, done.stdout + done.stderr
