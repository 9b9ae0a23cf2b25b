"""Shares tasks among worker processes. A worker that dies costs one task, and hangs nothing."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterable
from contextlib import AbstractContextManager, suppress
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")
Worker = Callable[[], AbstractContextManager[Callable[[Task], Result]]]
"""Called in each worker process. It gives the function that does one task."""


class WorkerDied(Exception):
    def __str__(self) -> str:
        return "a worker process of the harness died"


def run_in_workers(
    worker: Worker[Task, Result], tasks: Iterable[Task], count: int
) -> Generator[tuple[Task, Result | Exception], None, None]:
    """Yield each task as it ends, with its result or its exception.

    Call it while this process has no pool and no thread. Closing the generator ends the workers.
    """
    context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    processes, idle, to_do = [], list[Connection](), list(tasks)[::-1]
    busy: dict[Connection, Task] = {}
    try:
        for _ in range(min(count, len(to_do))):
            ours, theirs = context.Pipe()
            with theirs:
                processes.append(context.Process(target=_serve, args=(worker, theirs)))
                processes[-1].start()
            idle.append(ours)
        while busy or (idle and to_do):
            while idle and to_do:
                busy[channel := idle.pop()] = to_do.pop()
                with suppress(OSError):
                    channel.send([busy[channel]])
            ready = wait(busy)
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


def _serve(worker: Worker[Task, Result], channel: Connection) -> None:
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
