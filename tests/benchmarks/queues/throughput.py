"""Messages a second, and what an empty poll costs. Contenders take turns, and medians count."""

import contextlib
import itertools
import multiprocessing
import os
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from contenders import KEPT

TURNS = 15
TURN_SECONDS = 0.15
POLL_TURN_SECONDS = 0.03
CROWD_TURNS = 3
CROWD_SECONDS = 1
CROWD = 4
WARM_UP = 25
BACK_OFF_SECONDS = 0.001

_numbers = itertools.count()


def body(number):
    return f"{number:<200}"


def round_trip(queue):
    sent = body(next(_numbers))
    if not queue.send(sent) or queue.receive() != [sent]:
        raise RuntimeError(f"{queue} did not give back what was sent")


def in_turns(actions, turn_seconds):
    """The median number of calls a second, for each action."""
    rates = {name: [] for name in actions}
    for _, (name, action) in itertools.product(range(TURNS), actions.items()):
        calls, began = 0, time.perf_counter()
        while (seconds := time.perf_counter() - began) < turn_seconds:
            action()
            calls += 1
        rates[name].append(calls / seconds)
    return {name: statistics.median(each) for name, each in rates.items()}


@contextlib.contextmanager
def _in_use(contenders, new_place):
    with contextlib.ExitStack() as stack:
        queues = {}
        for contender in contenders:
            queue = stack.enter_context(contextlib.closing(contender.open(new_place())))
            for _ in range(KEPT):
                round_trip(queue)
            queues[contender.name] = queue
        yield queues


def round_trips(contenders, new_place):
    with _in_use(contenders, new_place) as queues:
        actions = {name: partial(round_trip, queue) for name, queue in queues.items()}
        return in_turns(actions, TURN_SECONDS)


def empty_polls(contenders, new_place):
    """The bare listing is of a folder like the file store's, with its kept mail and its lock."""
    folder = new_place().folder
    for number in range(KEPT + 1):
        (folder / f"20270101T000000-{number:08x}.json").touch()
    with _in_use(contenders, new_place) as queues:
        actions = {name: queue.receive for name, queue in queues.items()}
        actions["bare listing"] = partial(os.listdir, str(folder))
        return in_turns(actions, POLL_TURN_SECONDS)


def crowds(openers, new_place):
    """For each: the median rate of distinct messages, and the share delivered more than once."""
    results = {name: [] for name in openers}
    for _, (name, opener) in itertools.product(range(CROWD_TURNS), openers.items()):
        results[name].append(_crowd(opener, new_place()))
    return {
        name: tuple(map(statistics.median, zip(*r, strict=True))) for name, r in results.items()
    }


def _crowd(opener, place):
    global _start, _senders_done, _one_at_a_time
    forking = multiprocessing.get_context("fork")
    _start = forking.Barrier(2 * CROWD)
    _senders_done = forking.RawArray("b", CROWD)
    _one_at_a_time = forking.Lock()
    with ProcessPoolExecutor(2 * CROWD, forking) as pool:
        senders = [pool.submit(_sender, opener, place, n) for n in range(CROWD)]
        claimers = [pool.submit(_claimer, opener, place) for _ in range(CROWD)]
    sent = {number: at for sender in senders for number, at in sender.result()}
    received = [pair for claimer in claimers for pair in claimer.result()]
    first_received = dict(sorted(received, reverse=True))
    if first_received.keys() != sent.keys():
        raise RuntimeError(f"{opener} lost {len(sent) - len(first_received)} messages")
    seconds = max(first_received.values()) - min(sent.values())
    return len(sent) / seconds, (len(received) - len(sent)) / len(sent)


@contextlib.contextmanager
def _at_the_start(opener, place):
    with _one_at_a_time:  # Not every queue can be opened by several processes at once.
        queue = opener(place)
        for _ in range(WARM_UP):
            round_trip(queue)
    with contextlib.closing(queue):
        _start.wait(60)
        yield queue


def _sender(opener, place, index):
    sent = []
    try:
        with _at_the_start(opener, place) as queue:
            end = time.monotonic() + CROWD_SECONDS
            while (now := time.monotonic()) < end:
                number = len(sent) * CROWD + index
                if queue.send(body(number)):
                    sent.append((number, now))
                else:
                    time.sleep(BACK_OFF_SECONDS)
    finally:
        _senders_done[index] = True
    return sent


def _claimer(opener, place):
    received = []
    with _at_the_start(opener, place) as queue:
        while True:
            all_sent = all(_senders_done)
            if bodies := queue.receive():
                received += [(int(each), time.monotonic()) for each in bodies]
            elif all_sent:
                return received
            else:
                time.sleep(BACK_OFF_SECONDS)
