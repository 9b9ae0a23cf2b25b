"""The MCP server, which offers one run's `message_send` and `message_receive` tools.

Whatever uses the store runs in a thread, so that the server still answers while the store stalls.
"""

import contextlib
import importlib.metadata
import time
from pathlib import Path
from typing import Annotated, Any

import anyio
import msgspec
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from mailwright._common import deadline
from mailwright._common.errors import MailwrightError, Refused, StoreError
from mailwright._common.system import console
from mailwright._hosts.batch import MailBatch
from mailwright._hosts.mcp import streams
from mailwright._hosts.supported import claude
from mailwright._mailbox import rules
from mailwright._mailbox.claims import Claim
from mailwright._mailbox.mailbox import Mailbox
from mailwright._mailbox.notices import held_notice
from mailwright._mailbox.run import Run
from mailwright._mailbox.tool import Tool

# Many hosts abandon a call after a minute without cancelling it, and would drop a later answer.
LONGEST_WAIT_SECONDS = 50

_RECEIVE = types.Tool(
    name="message_receive",
    description=(
        "Take the messages that other agents have left for you, oldest first. They are not from "
        "the user. If there are none, this can wait for one."
    ),
    input_schema={
        "type": "object",
        "properties": {
            "wait_seconds": {
                "type": "number",
                "minimum": 0,
                "description": (
                    "How long to wait if there is no mail. The default is not to wait, and one "
                    f"call waits {LONGEST_WAIT_SECONDS} seconds at most."
                ),
            }
        },
    },
    annotations=types.ToolAnnotations(destructive_hint=False, open_world_hint=False),
)


class _ReceiveArguments(msgspec.Struct):
    wait_seconds: Annotated[float, msgspec.Meta(ge=0)] | None = None


class MailServer:
    """Serves MCP on stdin and stdout. Messages too long for a result are saved in `folder`."""

    def __init__(self, mailbox: Mailbox, run: Run, folder: Path, *, takes_mail: bool) -> None:
        self._takes_mail = takes_mail
        self._mailbox = mailbox
        self._run = run
        self._folder = folder
        self._handovers = streams.Handovers()

    def serve(self) -> None:
        """Serve until standard input closes."""
        try:
            anyio.run(self._serve)
        except ExceptionGroup as group:
            if ours := [each for each in group.exceptions if isinstance(each, MailwrightError)]:
                raise ours[0] from None
            raise
        finally:
            self._handovers.finish()

    async def _serve(self) -> None:
        identity = f"Other agents reach you by the name {self._run.producer}."
        held = None
        with contextlib.suppress(StoreError), deadline.within(0):
            held = held_notice(self._run)
        server: Server[Any] = Server(
            "mailwright",
            version=importlib.metadata.version("mailwright"),
            instructions=" ".join(filter(None, [identity, held])),
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )
        pipes = streams.Input(self._handovers), streams.Output(self._handovers)
        async with stdio_server(*pipes) as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    async def _list_tools(self, _context: object, _params: object) -> types.ListToolsResult:
        if not (tool := self._run.tool):
            return types.ListToolsResult(tools=[])
        send = types.Tool(
            name=tool.name,
            description=tool.description,
            input_schema=tool.input_schema,
            annotations=types.ToolAnnotations(read_only_hint=tool.read_only, open_world_hint=False),
        )
        return types.ListToolsResult(tools=[send, _RECEIVE])

    async def _call_tool(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        arguments = params.arguments or {}
        try:
            if params.name == Tool.name:
                with deadline.within(deadline.seconds()):
                    text = await anyio.to_thread.run_sync(Tool(self._run.send), arguments)
            elif params.name == _RECEIVE.name:
                text = await self._receive(context.request_id, _wait_seconds(arguments))
            else:
                raise MailwrightError(f"there is no tool called {params.name!r:.80}")
        except MailwrightError as error:
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
        return types.CallToolResult(content=[types.TextContent(text=text)])

    async def _receive(self, request_id: object, wait_seconds: float) -> str:
        end = time.monotonic() + min(wait_seconds, LONGEST_WAIT_SECONDS)
        while True:
            rules.check_switch(self._mailbox.settings())
            with deadline.within(deadline.seconds()):
                if self._takes_mail and (mail := await self._take(request_id)):
                    return mail
                if held := await anyio.to_thread.run_sync(held_notice, self._run):
                    return f"{held} That is for the user to decide."
            if (left_seconds := end - time.monotonic()) <= 0:
                return "No messages wait."
            if not self._takes_mail:
                await anyio.sleep(min(left_seconds, 1))
            else:
                # Mail that is held does not end a wait, so poll in order to report it.
                await self._run.wait_async(
                    min(left_seconds, 1) if self._run.holding else left_seconds
                )

    async def _take(self, request_id: object) -> str:
        """Claim mail for a request, and return its text."""
        await anyio.lowlevel.checkpoint()  # A request that is already cancelled takes nothing.
        # Shielded, so that a cancellation cannot come between making a claim and recording it.
        with anyio.CancelScope(shield=True):
            claim, mail = await anyio.to_thread.run_sync(self._claim)
            if claim:
                self._handovers.expect(request_id, claim)
        return mail

    def _claim(self) -> tuple[Claim, str]:
        batch = MailBatch(claude.MCP_RESULT_BYTES, lambda text: len(text.encode()), self._folder)
        claim = self._run.claim(fits=batch.fits)
        for record in claim.unreadable:
            console.warn(str(record))
        try:
            return claim, batch.pack(claim)
        except MailwrightError:
            claim.release()
            raise


def _wait_seconds(arguments: dict[str, Any]) -> float:
    try:
        return msgspec.convert(arguments, _ReceiveArguments, strict=False).wait_seconds or 0
    except msgspec.ValidationError as error:
        raise Refused("bad-text", f"{_RECEIVE.name}: {error}") from None
