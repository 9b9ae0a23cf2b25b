"""How a command gets the config and the mailbox."""

from mailwright._common import config
from mailwright._common.system import console
from mailwright._mailbox.mailbox import Mailbox, from_config
from mailwright._stores.registry import STORES


def load_config() -> config.Config:
    """The global config. Warns of each project file whose settings are ignored."""
    for warning in config.project_warnings():
        console.warn(warning)
    return config.load_config(STORES)


def open_mailbox() -> Mailbox:
    return from_config(load_config())
