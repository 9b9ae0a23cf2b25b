"""What is particular to Codex."""

MCP_ADD_COMMAND = ("codex", "mcp", "add")
