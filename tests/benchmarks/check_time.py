"""Runs the default `mailwright check` under several seeds, and prints its verdicts, work and time.

python tests/benchmarks/check_time.py [--seeds N] [BACKEND]...
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def measure(backend, seed):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.json")
        command = [sys.executable, "-m", "mailwright", "check", f"--backend={backend}"]
        began = time.monotonic()
        done = subprocess.run([*command, f"--seed={seed}", f"--json={path}"], capture_output=True)
        seconds = time.monotonic() - began
        if done.returncode:
            sys.exit((done.stdout + done.stderr).decode())
        report = json.loads(path.read_text())
    ran = [check for check in report["checks"] if check["status"] == "pass"]
    return (
        sum(rule["verdict"] == "pass" for rule in report["rules"]),
        len(ran),
        sum(sum(check["schedules"].values()) for check in ran),
        sum(check["workloads"] for check in ran),
        seconds,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("backends", nargs="*", default=["files"])
    arguments = parser.parse_args()
    print("| backend | seeds | rules passed | checks | schedules | workloads | seconds | slowest |")
    print("| --- " + "| ---: " * 7 + "|")
    for backend in arguments.backends:
        passed, *work = zip(*(measure(backend, n) for n in range(arguments.seeds)), strict=True)
        figures = [len(passed), min(passed), *map(statistics.median, work), max(work[-1])]
        print(f"| `{backend}` | " + " | ".join(f"{figure:,.0f}" for figure in figures) + " |")


if __name__ == "__main__":
    main()
