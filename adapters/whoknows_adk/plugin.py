"""The plugin, which keeps a team for each agent that leads others."""

import threading
from collections.abc import Iterator
from typing import Any, Unpack

from google.adk.agents import BaseAgent, InvocationContext, LlmAgent
from google.adk.agents.callback_context import CallbackContext
from google.adk.models.llm_request import LlmRequest
from google.adk.plugins import BasePlugin
from google.adk.tools.agent_tool import AgentTool

from whoknows import Team, TeamOptions, UsageError
from whoknows.adapting import Briefings, Driver, PerProcess, TaskWriter, When, check_options, team_for
from whoknows_adk.model import RoutedLlm


class RoutingPlugin(BasePlugin):
    """Skips a lead's model wherever it is sure which sub-agent or agent tool that model would choose.

    A lead is an agent that has either, and each has a team of its own. Its place among the plugins is free.

    Args:
        when: Takes the `CallbackContext`. Where it returns false, the model is asked.
        task: Takes the same, and returns an agent tool's request on a sure turn, or None to ask the model.
            By default the request is the user's last message.
        options: The teams' `store`, `shadow` and the like, or a ready `team` that has every lead's members.
            The root agent's team has the `name`, and any other's has "NAME/AGENT".

    Raises:
        UsageError: An option is unknown.
    """

    def __init__(
        self, *, when: When | None = None, task: TaskWriter | None = None, **options: Unpack[TeamOptions]
    ) -> None:
        super().__init__("whoknows")
        check_options(options)
        self._when, self._task, self._options = when, task, options
        self._root: BaseAgent | None = None
        self._drivers: dict[tuple[str, ...], Driver] = {}
        self._lock, self._briefings = PerProcess(threading.Lock), Briefings()

    def team_of(self, agent: BaseAgent) -> Team:
        """The team that learns and decides for a lead.

        Raises:
            UsageError: The agent has nobody to route to, or an option cannot work.
        """
        if not (driver := self._driver_of(agent)):
            raise UsageError(f"{agent.name} has no sub-agents or agent tools, and so no team.")
        return driver.team

    async def before_run_callback(self, *, invocation_context: InvocationContext) -> None:
        """Note the root agent. An agent tool's agent is a root too, but its run is never the first."""
        self._root = self._root or getattr(invocation_context.agent, "root_agent", None)

    async def before_model_callback(
        self, *, callback_context: CallbackContext, llm_request: LlmRequest
    ) -> None:
        """A response from here would skip every later plugin and callback, so only the model is replaced."""
        if briefing := self._briefings.take(callback_context.invocation_id, callback_context.agent_name):
            llm_request.append_instructions([briefing])
        # The public `get_invocation_context` gives a copy, from which ADK would not read the model.
        invocation = callback_context._invocation_context
        agent = invocation.agent
        if invocation.live_request_queue or not isinstance(agent, LlmAgent):
            return
        if not (driver := self._driver_of(agent)):
            return

        async def routed_model(context: Any) -> RoutedLlm:
            invocation.agent = agent
            model = await type(agent).canonical_model_async(stand_in, context)
            return RoutedLlm(model, driver, callback_context, self._briefings)

        # The agent may serve other runners, so a copy stands in for it until its model has been read.
        invocation.agent = stand_in = agent.model_copy()
        object.__setattr__(stand_in, "canonical_model_async", routed_model)

    def _driver_of(self, agent: BaseAgent) -> Driver | None:
        if not (members := {each.name: each.description for each in _members(agent)}):
            return None
        with self._lock.get():
            self._root = self._root or agent.root_agent
            if (key := (agent.name, *members)) not in self._drivers:
                team = team_for(members, **self._options_for(agent, members, self._root))
                self._drivers[key] = Driver(team, when=self._when, task=self._task, watch=team.shadow)
            return self._drivers[key]

    def _options_for(self, lead: BaseAgent, members: dict[str, str], root: BaseAgent) -> dict[str, Any]:
        """Without what is meant for other leads' members. A name that no agent has stays, and is refused."""
        options: dict[str, Any] = {**self._options}
        others = {*_names_under(root)} - {*members}
        if options.get("name") and lead.name != root.name:
            options["name"] += f"/{lead.name}"
        if options.get("fallback") in others:
            del options["fallback"]
        if described := options.get("descriptions"):
            options["descriptions"] = {name: text for name, text in described.items() if name not in others}
        return options


def _members(agent: BaseAgent) -> list[BaseAgent]:
    tools = getattr(agent, "tools", ())
    return [*agent.sub_agents, *(tool.agent for tool in tools if isinstance(tool, AgentTool))]


def _names_under(agent: BaseAgent) -> Iterator[str]:
    seen, waiting = {agent.name}, [agent]
    while waiting:
        for member in _members(waiting.pop()):
            if member.name not in seen:
                seen.add(member.name)
                waiting.append(member)
                yield member.name
