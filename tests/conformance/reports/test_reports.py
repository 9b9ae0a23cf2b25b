import json
import shlex
from xml.etree import ElementTree

import toy_backend

MARKUP = "<script>alert(1)</script>[bold]\x1b[2J"
REPORTS = ["--json", "out/r.json", "--junit", "out/r.xml", "--html", "out/r.html"]


def test_failure_tells_its_story_and_a_command_that_runs_it_again(mailwright):
    done = toy_backend.check(mailwright, "--option", "cap=4")
    assert done.returncode == 1
    assert "cap.pending is broken (default-cap-holds)" in done.stdout
    assert "send sender='nightly' to='chat' body='note004' → ok" in done.stdout
    assert "expected:  `send` is refused: full\n  actual:    ok id=" in done.stdout
    command = shlex.split(done.stdout.partition("run again: ")[2].partition("\n")[0])
    again = mailwright(*command[1:], env=toy_backend.ENVIRONMENT)
    assert again.returncode == 1
    assert "Ran 1 check." in again.stdout


def test_reports_agree_and_keep_text_as_text_and_passwords_out(mailwright, tmp_path):
    options = ["cap=4", f"id={MARKUP[:8]}", f"note={MARKUP}", "url=redis://ann:hunter2@host/0"]
    options = [f"--option={option}" for option in [*options, "password=hunter2"]]
    done = toy_backend.check(mailwright, *options, *REPORTS, "--traffic-log", "out/traffic.log")
    files = {path.name: path.read_text() for path in (tmp_path / "out").iterdir()}
    for text in [done.stdout, done.stderr, *files.values()]:
        assert "hunter2" not in text
        assert "\x1b" not in text
    assert "[bold]" in done.stdout
    assert "<script>" not in files["r.html"]
    assert "&lt;script&gt;" in files["r.html"]
    rules = json.loads(files["r.json"])["rules"]
    assert [(rule["id"], rule["verdict"], rule["checks"]) for rule in rules] == [
        ("delivery.waits", "pass", 1),
        ("cap.pending", "fail", 2),
    ]
    cases = ElementTree.fromstring(files["r.xml"]).iter("testcase")
    assert {case.get("name"): case.find("failure") is not None for case in cases} == {
        "delivery.waits/mail-outlives-its-sender": False,
        "cap.pending/default-cap-holds": True,
        "cap.pending/delivery-frees-room": True,
    }
    assert ' > {"seq": 1, "now": 1805112000000, "op": "hello"' in files["traffic.log"]
    assert " # default-cap-holds\n" in files["traffic.log"]


def test_race_is_saved_beside_the_report_and_replays(mailwright, tmp_path):
    backend = "planted:unlocked-claim"
    done = mailwright("check", "--backend", backend, "--check", "claimers", *REPORTS)
    assert done.stdout.count("expected:") == 1
    failure = json.loads((tmp_path / "out/r.json").read_text())["failures"][0]
    assert failure["rule"] == "delivery.once"
    assert mailwright("replay", failure["replay"], "--backend", backend).returncode == 1


def test_unwritable_report_fails_before_the_run(mailwright, tmp_path):
    (tmp_path / "out").write_text("a file")
    done = mailwright("check", *REPORTS)
    assert (done.returncode, done.stdout) == (2, "")
    assert str(tmp_path / "out") in done.stderr
