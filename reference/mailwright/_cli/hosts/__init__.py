"""Commands that connect agents to their mail: `hook`, `mcp`, `run` and `setup`."""
