"""One small module for each agent host that mailwright can be set up in.

To add a host, write its module and list it in `HOSTS`. If it marks its shells with an environment
variable, add that to `person.AGENT_VARIABLES` too.
"""

from mailwright._hosts.supported import claude, codex

HOSTS = {"claude": claude, "codex": codex}
"""By the name that `--host` takes. Each module has `MCP_ADD_COMMAND`."""
