"""The reduced search has to reach every outcome that trying all schedules reaches."""

import random

import pytest

from mailwright_sim import Scenario, do
from mailwright_sim.execution.history import Call
from mailwright_sim.race.executor import Executor
from mailwright_sim.race.schedule import Choice
from mailwright_sim.race.search.dpor import Dpor
from mailwright_sim.stepping.footprint import Footprint
from mailwright_sim.stepping.step import Step
from race_support import on_linux, pool_of


class Odometer:
    """Brute force: follows `path`, then takes the first choice and notes the others."""

    def __init__(self, path, to_do):
        self.path, self.to_do, self.taken = path, to_do, []

    def choose(self, ready, waiting):
        agent, *others = [self.path[len(self.taken)]] if self.taken != self.path else ready
        self.to_do += [[*self.taken, other] for other in others]
        self.taken.append(agent)
        self.path = max(self.path, self.taken, key=len)
        return Choice(agent)


def brute_force():
    to_do = [[]]
    while to_do:
        yield Odometer(to_do.pop(), to_do)


def step_of(verb, thing):
    footprints = {
        "read": Footprint(reads=(thing,)),
        "skip-if-set": Footprint(reads=(thing,)),
        "write": Footprint(writes=(thing,)),
        "add": Footprint(updates=(thing,)),
        "lock": Footprint(writes=(thing,), waits=True),
        "unlock": Footprint(updates=(thing,)),
    }
    return Step(verb, thing, footprints[verb])


def play_in_memory(programs, chooser):
    """What each agent saw, what is stored, and what a deadlock left undone."""
    left = {name: list(program) for name, program in programs.items()}
    store, seen = dict.fromkeys("xyLM", 0), dict.fromkeys(programs, ())
    while True:
        steps = {name: step_of(*program[0]) for name, program in left.items() if program}
        waiting = {n: s for n, s in steps.items() if s.verb == "lock" and store[s.subject]}
        if not (ready := {name: step for name, step in steps.items() if name not in waiting}):
            return repr((seen, store, left))
        name = chooser.choose(ready, waiting).agent
        verb, thing = left[name].pop(0)
        if verb in ("read", "skip-if-set"):
            seen[name] += (store[thing],)
        else:
            values = {"write": 10 * ord(name), "add": store[thing] + 1, "lock": 1, "unlock": 0}
            store[thing] = values[verb]
        if verb == "skip-if-set" and store[thing] and left[name][:1] and left[name][0][1] in "xy":
            del left[name][0]


def random_program(chance, length, lock):
    verbs = ["read", "write", "add", "skip-if-set"]
    program = [(chance.choice(verbs), chance.choice("xy")) for _ in range(length)]
    if chance.random() < 0.5:
        first, last = sorted(chance.sample(range(length + 1), 2))
        program[first:last] = [("lock", lock), *program[first:last], ("unlock", lock)]
    return program


@pytest.mark.parametrize(("agents", "length", "count"), [("ab", 4, 60), ("abc", 2, 25)])
def test_random_programs_lose_no_outcome(agents, length, count):
    reduced_runs = all_runs = 0
    for seed in range(count):
        chance = random.Random(seed)
        programs = {name: random_program(chance, length, "L") for name in agents}
        reduced = [play_in_memory(programs, walk) for walk in Dpor()]
        every = [play_in_memory(programs, chooser) for chooser in brute_force()]
        assert set(reduced) == set(every), programs
        reduced_runs, all_runs = reduced_runs + len(reduced), all_runs + len(every)
    assert reduced_runs * 5 < all_runs


@on_linux
@pytest.mark.parametrize(
    ("setup", "programs"),
    [
        ("make a", ["append a", "read a"]),
        ("make a", ["append a", "size a", "remove a"]),
        ("make a", ["rename a b; size b", "link a c; remove b"]),
        ("make a; make b; append b", ["read a", "rename b a; append a"]),
        ("mkdir d", ["make d/a; remove d/a", "rmdir d; mkdir d"]),
        ("mkdir d; make d/a", ["rename d e", "size d/a; make e/b"]),
        ("mkdir d; symlink d e", ["make e/a", "list d; size d/a"]),
        ("mkdir d; make d/a; symlink d e", ["remove e/a", "read d/a"]),
        ("make a; symlink a b", ["append b", "read a"]),
        ("mkdir d; make a", ["append d/../a", "read a"]),
        ("make a", ["splice a", "read a"]),
        ("make a; make b", ["copy a b", "append a"]),
        ("make a", ["make b; rename a c", "list ."]),
        ("make l", ["lock l; make a; unlock l", "lock l; size a; unlock l"]),
    ],
)
def test_real_calls_on_files_lose_no_outcome(programmed, setup, programs):
    def running(program):
        return [do("send", sender="a", to="b", body=program)]

    agents = {f"agent-{n}": running(program) for n, program in enumerate(programs)}
    after = running("list .; read a; read b; read c; list d; list e")
    scenario = Scenario("", agents, setup=running(setup), after=after)
    executor = Executor(programmed, scenario, lambda _: None, "steps")

    def outcome(chooser):
        calls = [
            event for event in executor.execute(chooser).history.events if isinstance(event, Call)
        ]
        return frozenset((call.agent, call.result.id) for call in calls)

    reduced, every = list(map(outcome, Dpor())), list(map(outcome, brute_force()))
    assert set(reduced) == set(every)
    assert 1 < len(set(every)) <= len(reduced) < len(every)


@pytest.fixture(scope="module")
def programmed():
    with pool_of("Programmed") as pool:
        yield pool
