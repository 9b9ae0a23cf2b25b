"""The MCP server. Only `server` and `streams` load the SDK, which is slow to import."""
