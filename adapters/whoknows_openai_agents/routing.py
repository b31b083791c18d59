"""`routed`, and what it keeps for each agent and each run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, Unpack
from weakref import WeakKeyDictionary

from agents import Agent, Model, RunContextWrapper, RunResult, RunResultStreaming
from agents.run import ModelInputData

from whoknows import Decision, Team, TeamOptions, UsageError
from whoknows.adapting import Driver, Route, TaskWriter, When, team_for
from whoknows_openai_agents.items import in_words
from whoknows_openai_agents.members import members_of
from whoknows_openai_agents.model import RoutedModel
from whoknows_openai_agents.runner import Run, step_in

AnyAgent = TypeVar("AnyAgent", bound=Agent[Any])

_ATTRIBUTE = "_whoknows"
_decisions: WeakKeyDictionary[RunContextWrapper[Any], list[Decision]] = WeakKeyDictionary()


@dataclass(frozen=True)
class _Routing:
    driver: Driver
    routes: Sequence[Route]

    def __deepcopy__(self, _: object) -> "_Routing":
        return self  # Copies of an agent share its team.


def routed(
    agent: AnyAgent,
    *,
    when: When | None = None,
    task: TaskWriter | None = None,
    **options: Unpack[TeamOptions],
) -> AnyAgent:
    """Skip the agent's model wherever it is sure which hand-off or agent tool that model would call.

    Args:
        agent: With its hand-offs and agent tools in place. They are the team's members.
        when: Takes the run's `RunContextWrapper`. Where it returns false, the model is asked.
        task: Takes the same, and returns an agent tool's input on a sure turn, or None to ask the model.
            By default the input is the user's last message.
        options: The team's `name`, `store`, `shadow` and the like, or a ready `team`.

    Returns:
        The same agent. A `clone` of it is not routed.

    Raises:
        UsageError: The agent has nobody to route to, or an option cannot work.
    """
    if not isinstance(agent, Agent):
        raise UsageError(f"Pass an Agent; got a {type(agent).__name__}.")
    if not (found := list(members_of(agent))):
        raise UsageError(f"{agent.name} has nobody to route to. Give it hand-offs or agent tools first.")
    step_in(_choose_model, _write_input)
    team = team_for([member for member, _ in found], **options)
    driver = Driver(team, when=when, task=task, watch=team.shadow)
    setattr(agent, _ATTRIBUTE, _Routing(driver, [route for _, route in found]))
    return agent


def team_of(agent: Agent[Any]) -> Team:
    """The team that learns and decides for a routed agent.

    Raises:
        UsageError: The agent is not routed.
    """
    if not (routing := _routing_of(agent)):
        raise UsageError("This agent is not routed. Pass it to `routed` first.")
    return routing.driver.team


def decisions(result: RunResult | RunResultStreaming) -> list[Decision]:
    """The decisions that were made in a run, in order. Keep one's `id` to rate it later."""
    return list(_decisions.get(result.context_wrapper, ()))


def _routing_of(agent: Agent[Any]) -> _Routing | None:
    return getattr(agent, _ATTRIBUTE, None)


def _choose_model(agent: Agent[Any], model: Model, read_run: Callable[[], Run]) -> Model:
    if not (routing := _routing_of(agent)):
        return model
    run = read_run()
    note = _decisions.setdefault(run.context, []).append
    return RoutedModel(model, agent, routing.driver, routing.routes, run, note)


def _write_input(agent: Agent[Any], context: RunContextWrapper[Any], data: ModelInputData) -> ModelInputData:
    """Give a member its briefing, and keep made-up calls from its model. A routed model must see them."""
    made = _decisions.get(context)
    instructions = data.instructions
    if made and made[-1].member == agent.name and made[-1].briefing:
        instructions = "\n\n".join(filter(None, (instructions, made[-1].briefing)))
    shown = data.input if _routing_of(agent) else in_words(data.input, tells_of_handoffs=False)
    return ModelInputData(shown, instructions)
