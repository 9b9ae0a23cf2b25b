"""What is particular to Claude Code: its hook protocol, its size limits and its settings."""

import msgspec

MCP_ADD_COMMAND = ("claude", "mcp", "add", "--scope", "user", "--transport", "stdio")
# Claude Code cuts a tool's result at 25,000 tokens, and a token is at least a byte.
MCP_RESULT_BYTES = 24_000
HOOK_CONTEXT_CHARACTERS = 10_000

START_EVENT = "SessionStart"
PROMPT_EVENTS = (START_EVENT, "UserPromptSubmit")
INSTALLED_EVENTS = (*PROMPT_EVENTS, "PostToolBatch")
"""The events that `mailwright setup hooks` puts the hook on."""
DELIVERY_EVENTS = (*INSTALLED_EVENTS, "PostToolUse")
"""The events at which the hook delivers mail."""


class HookEvent(msgspec.Struct):
    """The fields that we need of a hook's input. Only a subagent's events have an `agent_id`."""

    hook_event_name: str
    agent_id: str | None = None


def hook_output(event: str, for_model: str, for_person: str) -> dict[str, object]:
    """What a hook prints, as JSON, to add to the model's context or to show a message."""
    output: dict[str, object] = {}
    if for_model:
        output["hookSpecificOutput"] = {"hookEventName": event, "additionalContext": for_model}
    if for_person:
        output["systemMessage"] = for_person
    return output


def hook_settings(command: str) -> dict[str, object]:
    """The part of settings.json that installs a shell command as the hook."""
    entry = {"hooks": [{"type": "command", "command": command}]}
    return {"hooks": {event: [entry] for event in INSTALLED_EVENTS}}


def count_characters(text: str) -> int:
    """A text's length as Claude Code measures it, in UTF-16 code units."""
    return len(text.encode("utf-16-le")) // 2
