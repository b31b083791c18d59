"""Loads plugins, and calls their hooks so that one broken plugin cannot stop the others."""

import inspect
import logging
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import pluggy

from whoknows.errors import UsageError
from whoknows.hooks import Hooks

log = logging.getLogger("whoknows")

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Answer:
    """What one plugin returned from a hook, or the error that it raised."""

    plugin: str
    value: Any = None
    error: Exception | None = None


class Plugins:
    """Built-in, installed and given plugins. As in pluggy, the last one registered is called first."""

    def __init__(self, given: Iterable[object] = (), *, built_in: Iterable[object] = ()) -> None:
        self._manager = pluggy.PluginManager("whoknows")
        self._manager.add_hookspecs(Hooks)
        for plugin in (*built_in, *_installed(), *given):
            if not self._manager.is_registered(plugin):
                self._register(plugin)

    def implement(self, hook: str) -> bool:
        """Whether any plugin implements `hook`."""
        return bool(getattr(self._manager.hook, hook).get_hookimpls())

    def ask(self, hook: str, **arguments: object) -> Iterator[Answer]:
        """Call each implementation of `hook` in turn, for as long as the caller iterates."""
        for implementation in reversed(getattr(self._manager.hook, hook).get_hookimpls()):
            name = _name_of(implementation.plugin)
            try:
                value = implementation.function(*(arguments[key] for key in implementation.argnames))
                if isinstance(value, Iterator):  # A generator fails when it is read.
                    value = list(value)
            except Exception as error:
                log.warning("The plugin %s failed in %s", name, hook, exc_info=True)
                yield Answer(name, error=error)
            else:
                yield Answer(name, value)

    def gather(self, hook: str, kind: type[T], notes: list[str], **arguments: object) -> list[T]:
        """All the values that plugins return from `hook`. A plugin that fails adds to `notes` instead."""
        values: list[T] = []
        for answer in self.ask(hook, **arguments):
            found = answer.value or ()
            if (
                answer.error
                or not isinstance(found, Collection)
                or not all(isinstance(v, kind) for v in found)
            ):
                cause = type(answer.error).__name__ if answer.error else f"not a list of {kind.__name__}"
                notes.append(f"the plugin {answer.plugin} failed in {hook} ({cause})")
            else:
                values.extend(found)
        return values

    def tell(self, hook: str, **arguments: object) -> None:
        """Call every observer of `hook`. What they return or raise changes nothing."""
        for _ in self.ask(hook, **arguments):
            pass

    def emit(self, name: str, data: Mapping[str, Any]) -> None:
        self.tell("whoknows_event", name=name, data=data)

    def _register(self, plugin: object) -> None:
        name = _name_of(plugin)
        if inspect.isclass(plugin):
            raise UsageError(f"The plugin {name} is a class. Pass an instance: {name}().")
        try:
            self._manager.register(plugin)
            self._manager.check_pending()
        except pluggy.PluginValidationError as error:
            raise UsageError(f"The plugin {name} does not fit whoknows's hooks: {error}") from error
        callers = self._manager.get_hookcallers(plugin)
        if not callers:
            raise UsageError(f"The plugin {name} has no hook. Mark its methods with @whoknows.hookimpl.")
        for each in (each for caller in callers for each in caller.get_hookimpls()):
            if each.wrapper or each.hookwrapper or inspect.iscoroutinefunction(each.function):
                raise UsageError(f"The hooks of {name} must be plain functions, neither async nor wrappers.")


def _name_of(plugin: object) -> str:
    return str(getattr(plugin, "__name__", type(plugin).__name__))


@cache
def _installed() -> tuple[object, ...]:
    from importlib.metadata import entry_points

    plugins = []
    for entry in entry_points(group="whoknows"):
        try:
            plugin = entry.load()
        except Exception:
            log.warning(
                "The installed plugin %s could not be loaded and is left out", entry.name, exc_info=True
            )
        else:
            plugins.append(plugin)
    return tuple(plugins)
