"""The MCP server's stdin and stdout, which confirm mail only once the client has it.

A client drops the answer to a request that it has cancelled, and the two can cross. So a claim
is confirmed when its answer has been written and the client has then made another request, closed
the stream, or let a moment pass without cancelling. A cancellation before that releases it.
"""

import asyncio
import json
import sys
from collections.abc import Callable
from typing import Any

import anyio

from mailwright._common.errors import MailwrightError
from mailwright._common.system import console
from mailwright._mailbox.claims import Claim

GRACE_SECONDS = 0.25


class Handovers:
    """The unconfirmed claims, by the id of their request. Use it on the event loop only."""

    def __init__(self) -> None:
        self._unwritten: dict[str, Claim] = {}
        self._written: dict[str, Claim] = {}

    def expect(self, request_id: object, claim: Claim) -> None:
        """Record a claim whose answer is about to be written."""
        self._unwritten[str(request_id)] = claim

    def wrote(self, message: dict[str, Any]) -> None:
        """Note a message to the client. An error in place of the answer releases the claim."""
        id = str(message.get("id"))
        if "method" in message or not (claim := self._unwritten.pop(id, None)):
            return
        if "result" in message:
            self._written[id] = claim
            asyncio.get_running_loop().call_later(GRACE_SECONDS, self._confirm, id)
        else:
            _settle(claim.release)

    def heard(self, message: dict[str, Any]) -> None:
        """Note a message from the client: a cancellation releases, and a request confirms."""
        match message:
            case {"method": "notifications/cancelled", "params": {"requestId": id}}:
                if claim := self._unwritten.pop(str(id), None) or self._written.pop(str(id), None):
                    _settle(claim.release)
            case {"method": _, "id": _}:
                self.confirm_written()

    def confirm_written(self) -> None:
        for id in list(self._written):
            self._confirm(id)

    def _confirm(self, id: str) -> None:
        if claim := self._written.pop(id, None):
            _settle(claim.confirm)


def _settle(action: Callable[[], None]) -> None:
    try:
        action()
    except MailwrightError as error:
        console.warn(str(error))


def _parse(line: str) -> dict[str, Any]:
    """A line as a JSON object. A malformed one gives {}, and is left for the SDK to answer."""
    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return message if isinstance(message, dict) else {}


class Input(anyio.AsyncFile[str]):
    """Standard input, which reports each line to `Handovers`."""

    def __init__(self, handovers: Handovers) -> None:
        super().__init__(open(0, encoding="utf-8", errors="replace", closefd=False))  # noqa: SIM115
        self._handovers = handovers

    async def readline(self) -> str:
        # Without abandon_on_cancel, the server could not exit while this read blocks.
        line = await anyio.to_thread.run_sync(self.wrapped.readline, abandon_on_cancel=True)
        self._handovers.heard(_parse(line))
        return line


class Output(anyio.AsyncFile[str]):
    """Standard output, which reports each line to `Handovers`."""

    def __init__(self, handovers: Handovers) -> None:
        super().__init__(sys.stdout)
        self._handovers = handovers

    async def write(self, line: Any) -> int:
        # Write on the loop's thread, so that `wrote` runs before the client's reaction is read.
        console.write(line)
        self._handovers.wrote(_parse(line))
        return len(line)
