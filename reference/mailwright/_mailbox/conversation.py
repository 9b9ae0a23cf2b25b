"""A conversation's taint, as every process that takes part in the conversation sees it.

- The store has a record of each conversation from its start, even a clean one. So a missing record
  means a lost one, and counts as private and untrusted.
- The flags are also in memory that forked children share, for a conversation that has no id.
"""

import mmap
import re

from mailwright._common.taints import CLEAN, UNKNOWN, Taint
from mailwright._mailbox import rules
from mailwright._mailbox.core import MailboxCore
from mailwright._stores.seen import Seen

# Ends the id of a conversation that tracks no taint. A hook starts one at every poll, and marking
# the id saves writing its taint to the store each time.
_UNTRACKED = "-untracked"
_GENERATED_ID = r"\d{8}T\d{6}-[0-9a-f]{8}"


class Conversation:
    """Make one with `begin` or `resume`. Without an `id`, nothing is stored."""

    def __init__(self, core: MailboxCore, id: str | None, stored: Taint | None) -> None:
        self.id = id
        self._core = core
        self._flags = mmap.mmap(-1, 2)  # One byte each, only ever set, so no update is lost.
        self._stored = {stored}
        self._remember(stored or CLEAN)

    @classmethod
    def begin(cls, core: MailboxCore, *, has_id: bool, tracks_taint: bool) -> "Conversation":
        id = core.new_id(core.clock()) + ("" if tracks_taint else _UNTRACKED) if has_id else None
        conversation = cls(core, id, None if tracks_taint else UNKNOWN)
        conversation.add(CLEAN)
        return conversation

    @classmethod
    def resume(
        cls, core: MailboxCore, id: str, seen: Seen, *, tracks_taint: bool
    ) -> "Conversation":
        """Go on with a conversation, or begin one under an id that its host has chosen."""
        if id.endswith(_UNTRACKED):
            return cls(core, id, UNKNOWN)
        is_generated = re.fullmatch(_GENERATED_ID, id)
        has_begun = is_generated or id in seen
        conversation = cls(core, id, stored := _stored_taint(core, id))
        conversation.add(UNKNOWN if not tracks_taint or (has_begun and not stored) else CLEAN)
        if not is_generated:
            seen.add(id)
        return conversation

    def taint(self) -> Taint:
        """All that has been read so far, in this process or another."""
        if self.id and self._in_memory() != UNKNOWN:
            self._remember(_stored_taint(self._core, self.id) or UNKNOWN)
        return self._in_memory()

    def add(self, arriving: Taint) -> None:
        self._remember(rules.merged(self._in_memory(), arriving))
        if self.id and (taint := self._in_memory()) not in self._stored:
            self._core.store.mail.add_conversation_taint(self.id, taint)
            self._stored.add(taint)

    def _in_memory(self) -> Taint:
        return Taint(bool(self._flags[0]), bool(self._flags[1]))

    def _remember(self, taint: Taint) -> None:
        for index, flag in enumerate((taint.private, taint.untrusted)):
            if flag:
                self._flags[index] = 1


def _stored_taint(core: MailboxCore, id: str) -> Taint | None:
    core.settings()  # Notices a migration, after which the old store's answer may be out of date.
    return core.store.mail.conversation_taint(id)
