"""Middleware for a `create_agent` or deepagents lead whose subagents are tools."""

from __future__ import annotations  # Early releases of langchain 1 have no type parameters on these classes.

import hashlib
import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any, Unpack, cast

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.config import get_config

from whoknows import Decision, Member, SelectorError, TeamOptions
from whoknows.adapting import Call, Driver, Lead, Opened, Outcome, Pick, TaskWriter, When, team_for
from whoknows.steps import Steps, arun, blocking, call, run
from whoknows_langgraph.interception import Send, intercepted
from whoknows_langgraph.outgoing import in_words, made_up
from whoknows_langgraph.records import decisions, recorded
from whoknows_langgraph.selector import Selector, added_text, counted, guidance, name_of
from whoknows_langgraph.subagents import Given, Subagents
from whoknows_langgraph.transcript import BARRED, history_of, role_of
from whoknows_langgraph.visits import candidates

log = logging.getLogger("whoknows")

Handler = Callable[["ModelRequest[Any]"], "Steps[ModelResponse[Any]]"]
"""Calls the model, through any middleware that comes later."""


class RoutingMiddleware(AgentMiddleware[Any, Any]):
    """Learns which subagent a lead agent calls for which request, and makes that call itself once it is sure.

    The subagent then gets the user's last message as its task. The lead's model still reads the result and
    writes the answer. In the `middleware` list, this need only come after any that replaces the model.

    A single tool that also needs a `Literal` or an `Enum` stands for one subagent for each of its values. If
    a tool has `return_direct`, a request with several parts is never sure. Requests for which the lead fills
    in an optional argument, or calls a subagent that is not listed, stay with it.

    Args:
        subagents: The tools that each call a subagent. Or, if one tool named `task` calls them all, their
            names, their descriptions by name, or the `subagents` that deepagents is given.
        when: A function of the agent's state. Where it is false, the model is asked.
        task: A function of that state, which writes the task of a sure turn. With None, the model does.
        options: Any of `Team`'s options, `descriptions` by name, or a ready `team`. With `shadow=True` it
            only watches, and changes no request and no output.

    Raises:
        UsageError: A tool needs arguments that only a model could write, or an option cannot work.
    """

    def __init__(
        self,
        subagents: Given,
        *,
        when: When | None = None,
        task: TaskWriter | None = None,
        **options: Unpack[TeamOptions],
    ) -> None:
        super().__init__()
        self._subagents = Subagents(subagents)
        self.team = team_for(self._subagents.roster, **options)
        """The team that learns and decides."""
        self._driver = Driver(self.team, when=when, task=task, watch=self.team.shadow)
        self._instructions = guidance(options.get("instructions"))
        self._warnings: set[str] = set()

    def decisions(self, result: Any) -> list[Decision]:
        """The decision on the user's last message, for `team.feedback` in any process.

        Args:
            result: What the agent returned, a snapshot from `get_state`, or the messages of either.

        Returns:
            A list that holds it, or is empty unless the lead's first step was to call a single subagent.

        Raises:
            UsageError: `result` has no messages.
        """
        return decisions(result, self.team, lambda messages: self._subagents.lead.chat(history_of(messages)))

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        """Called by LangChain to answer `request`. `handler` calls the model."""
        return run(self._respond(request, lambda each: blocking(handler, each), is_async=False))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        """As `wrap_model_call`, in an async run."""
        return await arun(self._respond(request, lambda each: call(cast(Any, handler), handler, each), True))

    def _respond(
        self, request: ModelRequest[Any], handler: Handler, is_async: bool
    ) -> Steps[ModelResponse[Any]]:
        """The turn is taken where the model would be called, and so under all that it would be sent."""
        messages = in_words(request.messages)
        if not self._driver.watches:
            messages = [*self._instructions, *messages]
        turn = _Turn(self._driver, self._subagents, request, messages, is_async)
        model = intercepted(request.model, turn.answer)
        response = yield from handler(request.override(model=model, messages=cast(Any, messages)))
        if turn.allowed is None and request.tools:
            self._warn("A later middleware answered or replaced the model, so that call was not routed.")
        elif not self._subagents.lead.routes:
            self._warn("The agent's model is offered no tool named `task`, so nothing is routed.")
        calls = [each for message in response.result for each in getattr(message, "tool_calls", ())]
        if self._driver.watches or not (refusals := (yield from turn.refusals(calls))):
            return response
        said = [*response.result, *refusals]
        if len(refusals) < len(calls):
            return replace(response, result=said)
        # With no tool left to run, early releases of langchain 1 have no way back to the model.
        again = request.override(messages=cast(Any, [*request.messages, *said]))
        response = yield from self._respond(again, handler, is_async)
        return replace(response, result=[*said, *response.result])

    def _warn(self, warning: str) -> None:
        if warning not in self._warnings:
            self._warnings.add(warning)
            log.warning("RoutingMiddleware: %s", warning)


class _Turn:
    """One call of the lead's model. `messages` are those that later middleware is given."""

    def __init__(
        self,
        driver: Driver,
        subagents: Subagents,
        request: ModelRequest[Any],
        messages: Sequence[BaseMessage],
        is_async: bool,
    ) -> None:
        self._driver, self._subagents, self._request, self._messages = driver, subagents, request, messages
        self._thread = cast(str | None, get_config()["configurable"].get("thread_id"))
        self._selector = None if driver.watches else Selector(request.model).for_run(is_async)
        self.allowed: list[str] | None = None
        """The subagents who may act. None until the model's call has been reached."""

    def answer(
        self, sent: Sequence[BaseMessage], tools: Sequence[Any], tool_choice: object, send: Send
    ) -> Steps[AIMessage]:
        replies: list[AIMessage] = []

        def ask(opened: Opened) -> Steps[Pick]:
            self.allowed = opened.allowed
            replies.append(reply := (yield from send()))
            pick = lead.pick(reply.tool_calls, counted(reply, reply.text))
            return replace(pick, choice=None) if reply.invalid_tool_calls else pick

        routing = None
        with self._driver.guard():
            routing = self._call(sent, tools, tool_choice)
        if not routing:
            return (yield from send())
        lead, self.allowed = self._subagents.lead, list(routing.candidates or ())
        outcome = yield from self._driver.steps(routing, ask)
        if self._driver.watches or not outcome.decision or not outcome.member:
            return replies[0]
        reply = made_up(lead.routes[outcome.member], outcome.task) if outcome.makes_up else replies[0]
        if lead.pick(reply.tool_calls).choice != outcome.member:
            return reply
        return recorded(_with_task(reply, lead, outcome), self._driver.team, outcome.decision, self._thread)

    def refusals(self, calls: Sequence[Any]) -> Steps[list[ToolMessage]]:
        """An error as the result of each of `calls` that goes to a subagent who may not act.

        Its tool is not taken away instead, since Claude refuses a conversation whose tools have changed.
        """
        if self.allowed is None:
            unrouted = replace(self._call([], self._request.tools, None), is_routing=False)
            self.allowed = (yield from self._driver.opening(unrouted)).allowed
        since = takewhile(lambda each: role_of(each) != "user", reversed(self._request.messages))
        refused_before = {each.response_metadata.get(BARRED) for each in since}
        lead, refusals = self._subagents.lead, []
        for each in calls:
            if (name := lead.member_for(each)) and name not in self.allowed:
                if name in refused_before:
                    raise SelectorError(f"The lead's model keeps calling {name}, who may not act here.")
                why = f"{name} may not act on this request. These may: {', '.join(self.allowed) or 'none'}."
                refusals.append(
                    ToolMessage(
                        why, tool_call_id=each["id"], status="error", response_metadata={BARRED: name}
                    )
                )
        return refusals

    def _call(self, sent: Sequence[BaseMessage], tools: Sequence[Any], tool_choice: object) -> Call:
        offered, lead = self._subagents.offered(tools), self._subagents.lead
        names = [member.name for member in self._subagents.roster]
        is_intact = not self._messages or self._messages[-1].text in (each.text for each in reversed(sent))
        about_tools = _about(tools, self._driver.team.members)
        routing = lead.call(
            history_of(self._request.messages),
            conversation=self._thread,
            candidates=[
                name for name in candidates(get_config(), self._driver.team, names) if name in offered
            ],
            whole=any(getattr(each, "return_direct", False) for each in tools if _is_route(each, lead)),
            selector=self._selector,
            state=self._request.state,
            prompt=added_text(sent, self._messages, self._driver.ignores_system) + about_tools,
            model=name_of(self._request.model),
            must_ask="" if is_intact else "a later middleware changed the request",
        )
        has_choice = tool_choice in (None, "auto", "any", "required")
        return routing if has_choice else replace(routing, is_routing=False)


def _is_route(tool: object, lead: Lead) -> bool:
    return isinstance(tool, BaseTool) and any(route.tool == tool.name for route in lead.routes.values())


def _about(tools: Sequence[Any], members: Sequence[Member]) -> str:
    """A digest of what the model is told of its tools beyond the members' descriptions."""
    told = {f"{each.name} {each.description}" if isinstance(each, BaseTool) else str(each) for each in tools}
    texts = sorted(told - {f"{each.name} {each.description}" for each in members})
    return f"\nTools {hashlib.sha256(ascii(texts).encode()).hexdigest()[:16]}" if texts else ""


def _with_task(reply: AIMessage, lead: Lead, outcome: Outcome) -> AIMessage:
    """With any briefing in the call itself, so that what an approver sees is what runs."""
    [given], argument = reply.tool_calls, lead.routes[str(outcome.member)].task
    if not argument or outcome.task in (None, given["args"].get(argument)):
        return reply
    briefed = {**given, "args": given["args"] | {argument: outcome.task}}
    return reply.model_copy(update={"tool_calls": [briefed]})
