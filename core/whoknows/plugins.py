"""Loads plugins, and calls their hooks so that one broken plugin cannot stop the others."""

import inspect
import logging
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

import pluggy

from whoknows.errors import UsageError
from whoknows.hooks import Hooks

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint, EntryPoints

log = logging.getLogger("whoknows")

T = TypeVar("T")

_GUARDS = ("whoknows_veto", "whoknows_approve")


@dataclass(frozen=True, slots=True)
class HookResult:
    """What one plugin returned from a hook, or the error that it raised."""

    plugin: str
    value: Any = None
    error: Exception | None = None

    def fault(self, hook: str, expected: str) -> str:
        cause = type(self.error).__name__ if self.error else f"not {expected}"
        return f"the plugin {self.plugin} failed in {hook} ({cause})"


def listed(plugins: Iterable[object]) -> tuple[object, ...]:
    if not isinstance(plugins, Iterable) or isinstance(plugins, str):
        raise UsageError(f"Pass plugins as a list, such as [Lines()] or room(); got {_name_of(plugins)}.")
    return tuple(plugins)


class Plugins:
    """Built-in, installed and given plugins. As in pluggy, the last one registered is called first."""

    def __init__(self, given: Iterable[object] = (), *, built_in: Iterable[object] = ()) -> None:
        self._manager = _manager()
        self.faults: list[str] = []
        """The installed plugins that are left out, because they do not fit and guard nothing."""
        for plugin in built_in:
            _register(plugin, self._manager)
        for entry in _installed():
            plugin = _load(entry)
            try:
                # First on a manager of its own, so that one that is refused leaves nothing behind.
                _register(plugin, _manager())
                _register(plugin, self._manager)
            except Exception as error:
                if any(hasattr(plugin, hook) for hook in _GUARDS):  # To go on without it would say yes.
                    raise
                self.faults.append(f"the installed plugin {entry.name} is left out ({type(error).__name__})")
                log.warning("The installed plugin %s is left out", entry.name, exc_info=True)
        for plugin in listed(given):
            _register(plugin, self._manager)

    def implement(self, hook: str) -> bool:
        """Whether any plugin implements `hook`."""
        return bool(getattr(self._manager.hook, hook).get_hookimpls())

    def ask(self, hook: str, **arguments: object) -> Iterator[HookResult]:
        """Call each implementation of `hook` in turn, for as long as the caller iterates."""
        for implementation in reversed(getattr(self._manager.hook, hook).get_hookimpls()):
            name = _name_of(implementation.plugin)
            try:
                value = implementation.function(*(arguments[key] for key in implementation.argnames))
                if isinstance(value, Iterator):  # A generator fails when it is read.
                    value = list(value)
            except Exception as error:
                log.warning("The plugin %s failed in %s", name, hook, exc_info=True)
                yield HookResult(name, error=error)
            else:
                yield HookResult(name, value)

    def gather(self, hook: str, kind: type[T], **arguments: object) -> tuple[list[T], list[str]]:
        """All the values that plugins return from `hook`, and a note for each plugin that failed."""
        values, faults = list[T](), list[str]()
        for result in self.ask(hook, **arguments):
            found = result.value or ()
            if result.error or not (
                isinstance(found, Collection) and all(isinstance(v, kind) for v in found)
            ):
                faults.append(result.fault(hook, f"a list of {kind.__name__}"))
            else:
                values.extend(found)
        return values, faults

    def texts(self, hook: str, **arguments: object) -> tuple[list[str], list[str]]:
        """As `gather`, for a hook that returns one text or None."""
        texts, faults = list[str](), list[str]()
        for result in self.ask(hook, **arguments):
            if result.error or not isinstance(result.value, str | None):
                faults.append(result.fault(hook, "text"))
            elif result.value:
                texts.append(result.value)
        return texts, faults

    def tell(self, hook: str, **arguments: object) -> None:
        """Call every observer of `hook`. What they return or raise changes nothing."""
        for _ in self.ask(hook, **arguments):
            pass

    def emit(self, name: str, data: Mapping[str, Any]) -> None:
        self.tell("whoknows_event", name=name, data=data)


def _load(entry: "EntryPoint") -> object:
    try:
        return entry.load()
    except Exception as error:
        raise UsageError(
            f"The installed plugin {entry.name} cannot be imported ({type(error).__name__}: {error}). It may "
            "hold a veto or an approval rule, so whoknows does not go on without it. Mend or uninstall it."
        ) from error


def _manager() -> pluggy.PluginManager:
    manager = pluggy.PluginManager("whoknows")
    manager.add_hookspecs(Hooks)
    return manager


def _register(plugin: object, manager: pluggy.PluginManager) -> None:
    """Raises `UsageError` for a plugin that cannot work, and `manager` must then be thrown away."""
    if manager.is_registered(plugin):
        return
    name = _name_of(plugin)
    if isinstance(plugin, list | tuple):
        raise UsageError("The plugins hold a list. Unpack it: plugins=[*room(), other].")
    if inspect.isclass(plugin):
        raise UsageError(f"The plugin {name} is a class. Pass an instance: {name}().")
    try:
        manager.register(plugin, f"{name}@{id(plugin):x}")
        manager.check_pending()
    except pluggy.PluginValidationError as error:
        raise UsageError(f"The plugin {name} does not fit whoknows's hooks: {error}") from error
    hooks = [hook for caller in manager.get_hookcallers(plugin) or () for hook in caller.get_hookimpls()]
    if not hooks:
        raise UsageError(f"The plugin {name} has no hook. Mark its methods with @whoknows.hookimpl.")
    if any(hook.wrapper or hook.hookwrapper or inspect.iscoroutinefunction(hook.function) for hook in hooks):
        raise UsageError(f"The hooks of {name} must be plain functions, neither async nor wrappers.")


def _name_of(plugin: object) -> str:
    return str(getattr(plugin, "__name__", type(plugin).__name__))


@cache
def _installed() -> "EntryPoints":
    from importlib.metadata import entry_points

    return entry_points(group="whoknows")
