"""How many planted bugs do the generated workloads catch with no other check's help?

    python tests/benchmarks/workload_power.py [--seed N] [GLOB ...]

Each bug meets the workloads that aim at its rule, at default effort. They run until one names that
rule; any other that they name on the way is set aside and listed. GLOB picks bugs by name or rule.
"""

import argparse
import statistics
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from mailwright_conformance.model.declared import DeclaredRules
from mailwright_conformance.planted import all_bugs, planted_backend
from mailwright_conformance.workloads.catalog import WORKLOADS
from mailwright_conformance.workloads.runner import run_workload
from mailwright_sim.process.pool import Pool


@dataclass
class Hunt:
    name: str
    rule: str
    steps: int | None = None
    others: list[str] = field(default_factory=list)


def hunt(bug, seed):
    found = Hunt(bug.name, bug.rule)
    with Pool(planted_backend(bug.name, {})) as pool:
        for workload in WORKLOADS:
            declared = DeclaredRules.of(pool.profile)
            while bug.rule in workload.rules and not workload.unmet(pool.profile):
                if not (failures := run_workload(workload, pool, seed, 1, declared).failures):
                    break
                if bug.rule in failures[0].rules:
                    found.steps = len(failures[0].example.transcript.before)
                    return found
                found.others.append(failures[0].rules[0])
                declared = declared.past(failures[0].rules)
    return found


def report(hunts):
    caught = [each for each in hunts if each.steps]
    steps = [each.steps for each in caught] or [0]
    print("| bugs | caught | right rule first | median story | longest story |")
    print("| --- " * 5 + "|")
    first = sum(not each.others for each in caught)
    median = statistics.median(steps)
    print(f"| {len(hunts)} | {len(caught)} | {first} | {median:g} steps | {max(steps)} steps |")
    print("\n| bug | rule | caught | other rules named |\n" + "| --- " * 4 + "|")
    for each in hunts:
        if each.others or not each.steps:
            verdict = "yes" if each.steps else "no"
            print(f"| `{each.name}` | `{each.rule}` | {verdict} | {', '.join(each.others)} |")


def chosen_bugs(patterns):
    return [
        bug
        for bug in all_bugs().values()
        if bug.store != "postgres"
        and any(fnmatchcase(text, glob) for glob in patterns for text in (bug.name, bug.rule))
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("patterns", metavar="GLOB", nargs="*", default=["*"])
    arguments = parser.parse_args()
    report([hunt(bug, arguments.seed) for bug in chosen_bugs(arguments.patterns)])
