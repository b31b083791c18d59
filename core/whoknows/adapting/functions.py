"""`routes`: the user's own function as the host, and as its model."""

import functools
import inspect
import linecache
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple, TypeVar, Unpack, cast

from whoknows.adapting.driver import Call, Driver, Opened, Pick, When
from whoknows.adapting.teams import team_for
from whoknows.adapting.turns import has_fallback
from whoknows.directory.decision import Decision
from whoknows.errors import SelectorError, UsageError
from whoknows.fold.names import FINISH, resolve
from whoknows.fold.transcript import digest
from whoknows.members import Roster
from whoknows.routing.selector import Selector
from whoknows.steps import Steps, arun, blocking, call, run
from whoknows.team import TeamOptions

Function = TypeVar("Function", bound=Callable[..., Any])


class Routed(NamedTuple):
    """What the `decide` of a function under `routes` returns."""

    result: Any
    """What the function itself would return."""
    decision: Decision | None
    """None if the turn could not be watched, or a rule had settled it otherwise."""


def routes(
    members: Roster,
    *,
    messages: Callable[[Any], str | Sequence[Mapping[str, Any]]] | None = None,
    conversation: Callable[[Any], str | None] | None = None,
    prompt: str | Callable[[Any], str] = "",
    when: When | None = None,
    read: Callable[[Any], str | None] | None = None,
    write: Callable[[str, Any], object] | None = None,
    selector: Selector | None = None,
    **options: Unpack[TeamOptions],
) -> Callable[[Function], Function]:
    """Decorate a router of your own, sync or async, so that it is called only when the team is unsure.

    Its first argument is the request: a text, or OpenAI-style messages. It returns a member's name. Any other
    result is passed on, and like requests are left to the function. It gains `team`, and `decide`, which
    takes the same arguments and returns a `Routed`.

    Args:
        members: Descriptions by name, or `Member` objects.
        messages: Takes a first argument of another kind, such as a graph's state, and returns the request.
        conversation: Takes the first argument, and returns its conversation's id.
        prompt: What the router's model is told, or a function of the first argument that gives it. When
            that changes, what was learned is checked again. The function's own file, the texts that it
            names and its other arguments count without this.
        when: Takes the first argument. Where it returns false, the function is called.
        read: Takes a result that is not a name, and returns the member whom it names.
        write: Takes a member's name and the first argument, and returns the result of a sure turn. Where the
            function's own result is not equal to that, like requests are left to the function.
        selector: Takes a prompt and returns a model's reply. Only `warm_up` and plugins need it.
        options: The team's `name`, `store`, `shadow` and the like, or a ready `team`.

    Raises:
        UsageError: An argument cannot work.
    """
    if callable(members):
        raise UsageError(
            "Say whom the function routes to, as in @routes({'billing': 'Invoices and refunds'})."
        )
    if read and not write:
        raise UsageError("With `read`, pass `write` too. It makes the result of a sure turn.")
    team = team_for(members, **options)
    if options.get("warm_up") is True and not selector:
        raise UsageError("Your router cannot write examples, so warm_up=True needs a `selector`.")
    driver = Driver(team, when=when, watch=team.shadow)

    def decorate(function: Function) -> Function:
        router = _Router(function, driver, selector, messages, conversation, prompt, read, write)
        if inspect.iscoroutinefunction(function):

            async def adecide(*args: Any, **named: Any) -> Routed:
                return await arun(router.decide(args, named))

            async def aroute(*args: Any, **named: Any) -> Any:
                return (await adecide(*args, **named)).result

            aroute.__dict__ |= {"team": team, "decide": adecide}
            return cast(Function, functools.wraps(function)(aroute))

        def decide(*args: Any, **named: Any) -> Routed:
            return run(router.decide(args, named))

        def route(*args: Any, **named: Any) -> Any:
            return decide(*args, **named).result

        route.__dict__ |= {"team": team, "decide": decide}
        return cast(Function, functools.wraps(function)(route))

    return decorate


@dataclass
class _Router:
    function: Callable[..., Any]
    driver: Driver
    selector: Selector | None
    messages: Callable[[Any], Any] | None
    conversation: Callable[[Any], str | None] | None
    prompt: str | Callable[[Any], str]
    read: Callable[[Any], str | None] | None
    write: Callable[[str, Any], object] | None

    def __post_init__(self) -> None:
        self._own = inspect.unwrap(self.function)
        if not hasattr(self._own, "__code__") or not inspect.signature(self.function).parameters:
            raise UsageError(f"`routes` decorates a function that takes a request; got {self.function!r}.")
        self._signature = inspect.signature(self.function)
        # A prompt is mostly written beside its router, so a change to that file is a change of conditions.
        code = self._own.__code__
        texts = [each for each in code.co_consts if isinstance(each, str)]
        self._source = digest(code.co_qualname, *texts, *linecache.getlines(code.co_filename))
        self._names = [member.name for member in self.driver.team.members]

    def decide(self, args: Sequence[Any], named: Mapping[str, Any]) -> Steps[Routed]:
        given = self._signature.bind(*args, **named)
        given.apply_defaults()
        others = {name: value for name, value in given.arguments.items() if name not in ("self", "cls")}
        request = others.pop(next(iter(others)))

        turn = Call(messages=(), is_routing=False)  # All that is known of a request that cannot be watched.
        with self.driver.guard():
            turn = self._call(request, others, given.arguments.get("self"))
        opened = yield from self.driver.opening(turn)
        result, outcome = None, opened.sure
        if not outcome:
            try:
                result = yield from call(self.function, self.function, *args, **named)
                pick = self._pick(result, request, opened)
            except Exception as error:
                # Raising may be how the function turns a request down, so that stands even on an audit.
                if not has_fallback(self.driver.team):
                    raise
                outcome = yield from blocking(opened.fail, error)
            else:
                outcome = yield from blocking(opened.learn, pick)
        if outcome.makes_up and outcome.member:
            result = self._result(outcome.member, request)
        return Routed(result, outcome.decision)

    def _call(self, request: Any, others: Mapping[str, object], owner: object) -> Call:
        chat = self.messages(request) if self.messages else request
        if isinstance(chat, str):
            chat = [{"role": "user", "content": chat}]
        if not (isinstance(chat, Sequence) and all(isinstance(each, Mapping) for each in chat[-1:])):
            raise UsageError(
                f"A request is a text or a list of OpenAI-style messages; got a {type(chat).__name__}. "
                "Pass `messages`, a function that finds one in the router's first argument."
            )
        return Call(
            messages=chat,
            conversation=self.conversation(request) if self.conversation else None,
            can_finish=True,
            whole=True,
            needs_model=[FINISH],
            selector=self.selector,
            state=request,
            prompt=self._rules(request, others, owner),
        )

    def _rules(self, request: Any, others: Mapping[str, object], owner: object) -> str:
        """All that can be seen of what the function goes by, besides the request."""
        variables = inspect.getclosurevars(self._own)
        reached = [*variables.nonlocals.values(), *variables.globals.values()]
        reached += getattr(owner, "__dict__", {}).values()
        texts = [self.prompt(request) if callable(self.prompt) else self.prompt]
        texts += [str(each) for each in reached if isinstance(each, str | bool | Enum)]
        # Code may turn on any id that it is given, so arguments go in as a digest, which keeps them all.
        code = digest(self._source, *(f"{name}={_shown(value)}" for name, value in others.items()))
        return "\n".join([*texts, code])

    def _pick(self, result: Any, request: Any, opened: Opened) -> Pick:
        if inspect.isawaitable(result):
            raise UsageError("The router returned something to await. Declare it with `async def`.")
        with self.driver.guard():
            return self._read(result, request, opened)
        return Pick(None)

    def _read(self, result: Any, request: Any, opened: Opened) -> Pick:
        """FINISH stands for every result that names no member."""
        member = self.read(result) if self.read else result
        member = member.value if isinstance(member, Enum) else member
        if not isinstance(member, str | None) or (isinstance(result, Enum) and not self.write):
            raise UsageError(
                f"The router returned a {type(result).__name__}, and not a member's name. Pass `read` to "
                "find the name in it, and `write` to make one on a sure turn."
            )
        if member not in self._names:
            if member and (meant := resolve(member, self._names)):
                _warn_of_spelling(self._own.__qualname__, meant)
            return Pick(FINISH, stands=True)
        if member not in opened.allowed and not self.driver.watches:
            raise SelectorError(f"The router chose {member}, whom a plugin vetoes on this turn.", member)
        return Pick(member, needs_model=bool(result != self._result(member, request)))

    def _result(self, member: str, request: Any) -> object:
        return self.write(member, request) if self.write else member


def _shown(value: object) -> str:
    """The default `repr` is an address, which stays when the object changes and passes to other objects."""
    has_own = type(value).__repr__ is not object.__repr__
    return repr(value if has_own else getattr(value, "__dict__", value))


@functools.cache
def _warn_of_spelling(router: str, member: str) -> None:
    logging.getLogger("whoknows").warning(
        "%s seems to mean %s, but returned other text. Only a member's exact name is learned.", router, member
    )
