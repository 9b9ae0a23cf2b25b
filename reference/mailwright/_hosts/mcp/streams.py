"""The MCP server's stdin and stdout, which confirm mail only once the client has it.

A client drops the answer to a request that it has cancelled, and the two can cross. So a claim
is confirmed when the client has read its answer, and has then made another request, closed the
stream, or let a moment pass without cancelling. A cancellation before that releases it.
"""

import asyncio
import contextlib
import json
import sys
from collections import deque
from collections.abc import Callable
from typing import Any

import anyio

from mailwright._common.errors import MailwrightError
from mailwright._common.system import console, reader
from mailwright._mailbox.claims import Claim

GRACE_SECONDS = 0.25

_SETTLE_SECONDS = 0.5
_REMEMBERED_CANCELLATIONS = 1000


class Handovers:
    """The unconfirmed claims, by the id of their request. Use it on the event loop only."""

    def __init__(self) -> None:
        self._unwritten: dict[str, Claim] = {}
        self._written: dict[str, Claim] = {}
        # A request can be cancelled while its claim is still being made.
        self._cancelled: deque[str] = deque(maxlen=_REMEMBERED_CANCELLATIONS)
        self._settling: set[asyncio.Future[None]] = set()

    def expect(self, request_id: object, claim: Claim) -> None:
        """Record a claim whose answer is about to be written."""
        if str(request_id) in self._cancelled:
            self._settle_in_thread(claim.release)
        else:
            self._unwritten[str(request_id)] = claim

    def wrote(self, message: dict[str, Any]) -> None:
        """Note a message to the client. An error in place of the answer releases the claim."""
        id = str(message.get("id"))
        if "method" in message or not (claim := self._unwritten.pop(id, None)):
            return
        if "result" in message:
            self._written[id] = claim
            self._confirm_later(id)
        else:
            self._settle_in_thread(claim.release)

    async def heard(self, message: dict[str, Any]) -> None:
        """Note a message from the client: a cancellation releases, and a request confirms."""
        before = set(self._settling)
        match message:
            case {"method": "notifications/cancelled", "params": {"requestId": id}}:
                self._cancelled.append(str(id))
                if claim := self._unwritten.pop(str(id), None) or self._written.pop(str(id), None):
                    self._settle_in_thread(claim.release)
            case {"method": _, "id": _}:
                for id in list(self._written):
                    self._confirm_if_read(id)
        # So that the next request sees the outcome, unless the store is stalled.
        if started := self._settling - before:
            await asyncio.wait(started, timeout=_SETTLE_SECONDS)

    def finish(self) -> None:
        """After the event loop has ended, confirm the answers that the client still reads."""

        def confirm() -> None:
            reader.wait_until_read()
            for claim in self._written.values():
                claim.confirm()

        if self._written:
            _settle(confirm)

    def _confirm_later(self, id: str) -> None:
        """Confirm a moment after the answer is found to have been read."""
        loop = asyncio.get_running_loop()
        with contextlib.suppress(MailwrightError):
            if id in self._written and not reader.has_read_all():
                loop.call_later(GRACE_SECONDS / 5, self._confirm_later, id)
                return
        loop.call_later(GRACE_SECONDS, self._confirm_if_read, id)

    def _confirm_if_read(self, id: str) -> None:
        if id not in self._written:
            return
        try:
            if reader.has_read_all():
                self._settle_in_thread(self._written.pop(id).confirm)
            else:
                self._confirm_later(id)
        except MailwrightError:
            self._settle_in_thread(self._written.pop(id).release)

    def _settle_in_thread(self, action: Callable[[], None]) -> None:
        future = asyncio.get_running_loop().run_in_executor(None, _settle, action)
        self._settling.add(future)
        future.add_done_callback(self._settling.discard)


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
        await self._handovers.heard(_parse(line))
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
