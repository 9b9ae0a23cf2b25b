"""The store that a config names, which follows a migration to the next one."""

import contextlib
import threading
from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar, cast

from msgspec.structs import replace

from mailwright._common.config import Config, parse_config, read_config
from mailwright._common.errors import StoreError
from mailwright._common.records import LiveRun
from mailwright._common.system import fork
from mailwright._stores.interface.fence import Fence, Fenced
from mailwright._stores.interface.presence import Presence
from mailwright._stores.interface.store import Store, Watch
from mailwright._stores.registry import open_store

if TYPE_CHECKING:
    from mailwright._stores.interface.mail import MailStore
    from mailwright._stores.interface.tables import Records, TableStore

T = TypeVar("T")


class FollowingStore:
    """A `Store` that passes each call on to `current`, and again if the call meets a fence."""

    def __init__(self, config: Config) -> None:
        self.current = open_store(config.store, config.directory)
        self.mail = cast("MailStore", _Part(self, "mail"))
        self.tables = cast("TableStore", _Part(self, "tables"))
        self._config = config
        self._left: list[Store] = []
        self.after_fork()
        fork.reset_in_children(self)

    def after_fork(self) -> None:
        self._moving = threading.Lock()
        self.presences: set[_FollowingPresence] = set()

    @property
    def reconnect_ms(self) -> int:
        return self.current.reconnect_ms

    @property
    def fence(self) -> Fence:
        return self.current.fence

    def now(self) -> datetime:
        return self.current.now()

    def presence(self, token: str | None = None) -> Presence:
        return self._follow(lambda store: store.presence(token), moves=True)

    def join(self, run: LiveRun) -> Presence:
        """The presence ends at a move, so that the run then joins the new store's roster."""
        return self.call(lambda _: self._follow(lambda store: store.mail.join(run), moves=False))

    def is_present(self, token: str) -> bool:
        """A process that has yet to follow a move is still present in the store before."""
        if self._left:
            with contextlib.suppress(StoreError):
                if self._left[-1].is_present(token):
                    return True
        return self.current.is_present(token)

    def watch(self, channel: str) -> Watch:
        return _FollowingWatch(self, channel)

    def check_writable(self) -> None:
        self.call(lambda store: store.check_writable())

    def repair(self, records: "Records") -> bool:
        return self.current.repair(records)

    def close(self) -> None:
        for store in (*self._left, self.current):
            store.close()

    def call(self, action: Callable[[Store], T]) -> T:
        while True:
            store = self.current
            try:
                return action(store)
            except Fenced:
                if not self._get_past_fence(store):
                    raise

    def notice(self, config: Config) -> None:
        """Follow a migration that has changed the config, but not an edit by hand."""
        if config.store != self._config.store:
            store = self.current
            with contextlib.suppress(StoreError):
                if store.fence.read() is not None:
                    self._move(store, config)

    def _follow(self, start: Callable[[Store], Presence], *, moves: bool) -> Presence:
        store = self.current
        started = start(store)
        with self._moving:
            presence = _FollowingPresence(self, started, moves=moves)
            if store is not self.current:
                presence.move_to(self.current)
        return presence

    def _get_past_fence(self, store: Store) -> bool:
        """Wait for the migration to end. Then follow it, or undo the fence of one that died."""
        from mailwright._stores.moving import notes

        path = self._config.path
        with notes.lock(self._config):
            config = parse_config(path, read_config(path), self._config.stores)
            if store is not self.current or config.store != self._config.store:
                self._move(store, config)
            elif note := notes.read(store):
                if not (note.is_whole and note.config == notes.name_of(config)):
                    return False
                # Through a store of its own, since whoever touches a fence passes it ever after.
                with contextlib.closing(open_store(config.store, self._config.directory)) as same:
                    same.fence.take_down()
        return True

    def _move(self, old: Store, config: Config) -> None:
        with self._moving:
            if old is self.current:
                new = open_store(config.store, self._config.directory)
                for presence in list(self.presences):
                    presence.move_to(new)
                self._left.append(old)  # Other threads may still be in a call there.
                self._config = replace(config, directory=self._config.directory)
                self.current = new


class _Part:
    """The `mail` or the `tables` of whichever store is current."""

    def __init__(self, store: FollowingStore, name: str) -> None:
        self._store = store
        self._name = name

    @property
    def has_shortcuts(self) -> bool:
        return self._store.current.mail.has_shortcuts

    def __getattr__(self, method: str) -> Callable[..., Any]:
        def call(*arguments: object, **keywords: object) -> object:
            return self._store.call(
                lambda store: self._method(store, method)(*arguments, **keywords)
            )

        setattr(self, method, call)
        return call

    def transaction(self, *arguments: object, **keywords: object) -> "_FollowingTransaction":
        return _FollowingTransaction(
            self._store, lambda store: self._method(store, "transaction")(*arguments, **keywords)
        )

    def join(self, run: LiveRun) -> Presence:
        return self._store.join(run)

    def _method(self, store: Store, method: str) -> Any:
        return getattr(getattr(store, self._name), method)


class _FollowingTransaction:
    """A transaction that begins again in the next store if it meets a fence."""

    def __init__(self, store: FollowingStore, make: Callable[[Store], Any]) -> None:
        self._store = store
        self._make = make

    def __enter__(self) -> object:
        return self._store.call(self._begin)

    def __exit__(self, *failure: object) -> object:
        return self._transaction.__exit__(*failure)

    def _begin(self, store: Store) -> object:
        self._transaction = self._make(store)
        return self._transaction.__enter__()


class _FollowingPresence:
    """A presence that `moves` along under the same token, so that claims and sessions last."""

    def __init__(self, store: FollowingStore, presence: Presence, *, moves: bool) -> None:
        self.token = presence.token
        self._store = store
        self._presence = presence
        self._moves = moves
        store.presences.add(self)

    @property
    def ended(self) -> bool:
        return self._presence.ended

    def move_to(self, store: Store) -> None:
        old = self._presence
        with contextlib.closing(old), contextlib.suppress(StoreError):
            if self._moves and not old.ended:
                self._presence = store.presence(self.token)

    def close(self) -> None:
        self._store.presences.discard(self)
        self._presence.close()


class _FollowingWatch:
    """A watch that is not used again after a move. Until then, its wait polls."""

    def __init__(self, store: FollowingStore, channel: str) -> None:
        self._store = store
        self._watched = store.current
        self._watch = self._watched.watch(channel)
        self.fileno, self.clear, self.close = (
            self._watch.fileno,
            self._watch.clear,
            self._watch.close,
        )

    @property
    def is_reusable(self) -> bool:
        return self._watch.is_reusable and self._watched is self._store.current
