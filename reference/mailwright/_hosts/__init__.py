"""Gets mail to agent hosts: through a hook, an MCP server, or the standard input of a job.

An agent host is a program that runs a model, such as Claude Code. What is particular to one of them
is in `supported`.
"""
