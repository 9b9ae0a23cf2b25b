"""Requests and replies as lines of JSON."""

import json
from typing import Any, Generic

import msgspec

from mailwright_sim.protocol import RESULTS, R, Refusal, Request


class Reply(msgspec.Struct, Generic[R], frozen=True):
    """The answer to one request. It has exactly one of `ok`, `refused` and `error`."""

    seq: int
    ok: R | None = None
    refused: Refusal | None = None
    detail: str | None = None
    error: str | None = None


class NotJson(ValueError):
    """The line is not JSON in UTF-8."""


def encode_request(request: Request[Any], seq: int, now_ms: int) -> bytes:
    # The standard library, unlike msgspec, can carry the lone surrogates that checks send.
    return json.dumps({"seq": seq, "now": now_ms, **msgspec.to_builtins(request)}).encode() + b"\n"


def decode_reply(line: bytes, request: Request[R], seq: int) -> Reply[R]:
    """Raises NotJson, or a ValueError whose text goes on from "the reply" and names the field."""
    try:
        parsed = json.loads(line.decode())
    except (ValueError, RecursionError):
        raise NotJson from None
    try:
        reply: Reply[R] = msgspec.convert(parsed, _REPLIES[request.op])
    except msgspec.ValidationError as error:
        raise ValueError(f"breaks the schema: {error}") from None
    if [reply.ok, reply.refused, reply.error].count(None) != 2:
        echoed = " (it is the request itself)" if "op" in parsed else ""
        raise ValueError(f"must have exactly one of `ok`, `refused` and `error`{echoed}")
    if reply.seq != seq:
        raise ValueError(f"has `seq` {reply.seq} where {seq} was due")
    return reply


_REPLIES: dict[str, Any] = {op: Reply[result] for op, result in RESULTS.items()}  # type: ignore[valid-type]
