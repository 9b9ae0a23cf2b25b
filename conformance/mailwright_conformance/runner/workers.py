"""Shares tasks among worker processes. A worker that dies costs one task, and hangs nothing."""

import itertools
import math
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterable
from contextlib import AbstractContextManager, suppress
from multiprocessing.connection import Connection, wait
from operator import length_hint
from typing import Any, TypeVar

from mailwright_sim.process import affinity

Task = TypeVar("Task")
Result = TypeVar("Result")
Worker = Callable[[], AbstractContextManager[Callable[[Task], Result]]]
"""Called in each worker process. It gives the function that does one task."""


class WorkerDied(Exception):
    def __str__(self) -> str:
        return "a worker process of the harness died"


def run_in_workers(
    worker: Worker[Task, Result], tasks: Iterable[Task], count: int, deadline: float = math.inf
) -> Generator[tuple[Task, Result | Exception], None, None]:
    """Yield each task as it ends, with its result or its exception, until `deadline`.

    A task is taken from `tasks` only once a worker is free for it. Call it while this process has
    no pool and no thread. Closing the generator ends the workers.
    """
    context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    processes, idle, to_do = [], list[Connection](), iter(tasks)
    busy: dict[Connection, Task] = {}
    try:
        count = min(count, length_hint(tasks, count))
        for number in range(count):
            ours, theirs = context.Pipe()
            with theirs:
                arguments = worker, theirs, number, count
                processes.append(context.Process(target=_serve, args=arguments, daemon=True))
                processes[-1].start()
            idle.append(ours)
        while True:
            for task in itertools.islice(to_do, len(idle)):
                busy[channel := idle.pop()] = task
                with suppress(OSError):
                    channel.send([task])
            if not busy:
                break
            if (seconds_left := deadline - time.monotonic()) <= 0:
                return
            ready = wait(busy, None if deadline == math.inf else seconds_left)
            for channel in [channel for channel in busy if channel in ready]:
                try:
                    result = channel.recv()
                    idle.append(channel)
                except (EOFError, OSError):
                    result = WorkerDied()
                yield busy.pop(channel), result
        for channel in idle:
            with suppress(OSError):
                channel.send([])
        for process in processes:
            process.join()
    finally:
        for process in processes:
            process.kill()  # Its reaper sees to its agents and its files.
            process.join()


def _serve(worker: Worker[Task, Result], channel: Connection, number: int, count: int) -> None:
    affinity.choose_core(number, count)
    signal.signal(signal.SIGINT, lambda *_: None)  # A handler, as agents would inherit SIG_IGN.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with worker() as perform:
        while tasks := channel.recv():
            try:
                channel.send(perform(tasks[0]))
            except Exception as error:
                channel.send(error)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
