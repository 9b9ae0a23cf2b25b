"""Runs `mailwright check` on one of the tests' own backends, as a CI job would."""

import json

from project import SUPPORT

ENVIRONMENT = {"PYTHONPATH": str(SUPPORT)}


def spec(name):
    return f"python:flawed_backends:{name}" if name[0].isupper() else name


def check(mailwright, tmp_path, name, *arguments, env=None):
    """Its exit status, its JSON report and all that it printed."""
    flags = ["--backend", spec(name), "--json", "report.json"]
    done = mailwright("check", *flags, *arguments, env=ENVIRONMENT | (env or {}))
    path = tmp_path / "report.json"
    report = json.loads(path.read_text()) if path.exists() else None
    return done.returncode, report, done.stdout + done.stderr


def verdicts(report):
    return {rule["id"]: rule["verdict"] for rule in report["rules"]}
