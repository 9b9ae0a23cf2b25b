import json

import psutil

from mailwright_conformance.rules import RULES


def test_default_check_passes_every_rule_and_leaves_nothing_behind(mailwright, tmp_path):
    folders = {name: tmp_path / name for name in ["HOME", "TMPDIR", "cwd"]}
    for folder in folders.values():
        folder.mkdir()
    environment = {name: str(folder) for name, folder in folders.items()}
    environment["MAILWRIGHT_HOME"] = str(folders["HOME"] / ".mailwright")
    done = mailwright("check", "--json", "../r.json", cwd=folders["cwd"], env=environment)
    assert done.returncode == 0, done.stdout
    rules = json.loads((tmp_path / "r.json").read_text())["rules"]
    assert {rule["id"]: rule["verdict"] for rule in rules} == dict.fromkeys(RULES, "pass")
    assert all(rule["checks"] for rule in rules)
    assert [path for folder in folders.values() for path in folder.iterdir()] == []
    survivors = [
        process
        for process in psutil.process_iter(["environ"])
        if (process.info["environ"] or {}).get("HOME") == environment["HOME"]
    ]
    assert survivors == []


def test_same_seed_gives_same_results_with_any_number_of_workers(mailwright, tmp_path):
    def report(workers):
        selected = ["--rule", "dedup.pending", "--rule", "dismiss.*", "--seed", 7]
        selected += ["--check=*dismiss*", "--check=duplicate-*", "--check=mailbox-races:pending"]
        mailwright("check", "--backend=planted:dismiss-after-claim", *selected, "--json=r", workers)
        return json.loads((tmp_path / "r").read_text())

    alone, shared = report("-n1"), report("-n3")
    assert {rule["verdict"] for rule in alone["rules"]} == {"pass", "fail"}
    assert alone["rules"] == shared["rules"]
    assert alone["failures"] == shared["failures"]
