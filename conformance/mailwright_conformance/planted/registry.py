"""The list of planted bugs. Every module of this package can add to it."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from mailwright_sim.process.backend import Backend
from mailwright_sim.text import did_you_mean

_Plant = TypeVar("_Plant", bound=Callable[[], None])


@dataclass(frozen=True)
class Bug:
    """A backend with one known bug, which breaks `rule`.

    Either `plant` overrides a piece of the reference on `store`, or it is a backend of its own: the
    Python class `target`, or the program `argv`.
    """

    name: str
    rule: str
    summary: str
    plant: Callable[[], None] | None = None
    store: str = "files"
    target: str = ""
    argv: tuple[str, ...] = ()


_BUGS: dict[str, Bug] = {}


def register(new: Bug) -> None:
    assert new.name not in _BUGS, f"two bugs are called {new.name}"
    _BUGS[new.name] = new


def bug(name: str, rule: str, summary: str, *, store: str = "files") -> Callable[[_Plant], _Plant]:
    """Register a function that is called in each agent process before the reference opens."""

    def decorate(plant: _Plant) -> _Plant:
        register(Bug(name, rule, summary, plant, store))
        return plant

    return decorate


def override(owner: object, name: str, replacement: Callable[..., Any]) -> None:
    """Replace a function or method. The replacement gets the real one as its first argument."""
    real = getattr(owner, name)
    setattr(owner, name, lambda *args, **kwargs: replacement(real, *args, **kwargs))


@dataclass(frozen=True)
class Flaw:
    """A short way to register a bug that replaces one function or constant of the reference."""

    name: str
    rule: str
    summary: str

    def overrides(self, owner: object, name: str, replacement: Callable[..., Any]) -> None:
        bug(self.name, self.rule, self.summary)(lambda: override(owner, name, replacement))

    def shifts(self, owner: object, name: str, by: int) -> None:
        bug(self.name, self.rule, self.summary)(
            lambda: setattr(owner, name, getattr(owner, name) + by)
        )


def all_bugs() -> dict[str, Bug]:
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        importlib.import_module(f"{__package__}.{module.name}")
    return _BUGS


def planted_backend(name: str, options: dict[str, str]) -> Backend:
    if name not in all_bugs():
        hint = did_you_mean(name, _BUGS, "`mailwright planted --list` has them")
        raise ValueError(f"no planted bug is called {name!r}{hint}")
    if argv := _BUGS[name].argv:
        return Backend(argv, options)
    in_the_reference = f"{__name__}:factories.{name.replace('-', '_')}"
    return reference_backend(_BUGS[name].target or in_the_reference, options)


def reference_backend(target: str, options: dict[str, str]) -> Backend:
    backend = Backend.python(target, options, fork_safe=True)
    return replace(backend, freezegun_is_enough=True, starts_no_process=True)


class _Factories:
    """`factories.some_bug` makes the reference with `some-bug` planted in it."""

    def __getattr__(self, name: str) -> Callable[[], object]:
        found = all_bugs()[name.replace("_", "-")]
        assert found.plant
        found.plant()
        factory: Callable[[], object] = pkgutil.resolve_name(f"mailwright.backend:{found.store}")
        return factory


factories = _Factories()
