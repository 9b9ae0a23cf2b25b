"""The log of every request and reply, for whoever debugs an adapter."""

from pathlib import Path

from mailwright_conformance.reports.masking import without_passwords
from mailwright_sim.process.agent import TrafficLog
from mailwright_sim.text import printable


def traffic_log(path: Path) -> TrafficLog:
    """Each line is one appending write, so that workers can share the file."""

    def log(pid: int, direction: str, line: bytes) -> None:
        text = printable(without_passwords(line.decode(errors="replace").rstrip("\n")))
        with path.open("ab", buffering=0) as file:
            file.write(f"{pid} {direction} {text}\n".encode())

    return log
