"""A stand-in for `langgraph_supervisor.create_supervisor`."""

import warnings
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Annotated, Any, Literal, NotRequired, Unpack, get_args

from langchain_core.language_models import LanguageModelLike
from langchain_core.messages import AnyMessage
from langgraph.graph import END, START, StateGraph, add_messages
from typing_extensions import TypedDict

from whoknows import Decision, Member, Team, TeamOptions, UsageError
from whoknows.adapting import Driver, TaskWriter, When, check_options, team_for
from whoknows_langgraph.handoffs import handed_back
from whoknows_langgraph.members import Agent, listed, member_of
from whoknows_langgraph.model import Model, Prompt
from whoknows_langgraph.records import decisions
from whoknows_langgraph.selector import check_model
from whoknows_langgraph.speaker import Speaker
from whoknows_langgraph.state import as_message, replaces_messages
from whoknows_langgraph.step import STRUCTURED, Step
from whoknows_langgraph.toolbox import Toolbox, Tools
from whoknows_langgraph.transcript import DESTINATION, NOTE
from whoknows_langgraph.visits import MAX_TURNS, Visits, check_max_turns
from whoknows_langgraph.worker import OutputMode, own_changes, worker


class State(TypedDict):
    """The state of a supervisor that is given no `state_schema`."""

    messages: Annotated[list[AnyMessage], add_messages]
    structured_response: NotRequired[Any]


class Supervisor(StateGraph[Any, Any, Any, Any]):
    """What `create_supervisor` returns: a graph to compile. The compiled graph has it as `builder`."""

    team: Team
    """The team that learns and decides."""
    _visits: Visits

    def decisions(self, result: Any) -> list[Decision]:
        """The decisions that were made for the user's last message, for `team.feedback` in any process.

        Args:
            result: What the graph returned, a snapshot from `get_state`, or the messages of either. For an
                earlier request, pass the messages up to the end of its answer.

        Returns:
            One for each turn, in order, with the scores of its five likeliest candidates. There are none
            if the reducer of `messages` cannot replace a message, as `add_messages` can.

        Raises:
            UsageError: `result` has no messages.
        """
        return decisions(result, self.team, self._visits.chat)


def create_supervisor(
    agents: Iterable[Agent],
    *,
    model: LanguageModelLike,
    tools: Tools = None,
    prompt: Prompt = None,
    response_format: Any = None,
    pre_model_hook: Any = None,
    post_model_hook: Any = None,
    parallel_tool_calls: bool = False,
    state_schema: type[Any] | None = None,
    context_schema: type[Any] | None = None,
    output_mode: OutputMode = "last_message",
    add_handoff_messages: bool | None = None,
    handoff_tool_prefix: str | None = None,
    add_handoff_back_messages: bool | None = None,
    supervisor_name: str = "supervisor",
    include_agent_name: Literal["inline"] | None = None,
    config_schema: type[Any] | None = None,
    max_turns: int = MAX_TURNS,
    when: When | None = None,
    task: TaskWriter | None = None,
    **options: Unpack[TeamOptions],
) -> Supervisor:
    """A graph in which `agents` take turns at a request until nothing is left to do.

    On an unsure turn the model gets a short question. If an argument shapes the model's own call or its
    hand-offs, it gets the stock supervisor's call instead, with the whole conversation and the tools.

    Those arguments are `tools`, `response_format`, either model hook, a callable or runnable `prompt`,
    `parallel_tool_calls`, `include_agent_name`, `handoff_tool_prefix`, either `add_handoff_` argument if it
    is true, and a model whose tools are bound. The stock call is also made if the model twice fails to name
    an agent, or will most likely write the answer. The supervisor is a member of its own team, so that
    requests which need its tools stay with the model.

    The smaller differences from `langgraph_supervisor`:

    - After a short question the history has no hand-off messages, where stock adds four for each hand-off.
    - A hand-off tool with a task argument gets the user's last message on a sure first turn.
    - `stream` and `astream_events` leave out short questions. Tracers see them as `whoknows_selector`.
    - A run that is stopped has the reason in `response_metadata["whoknows_stopped"]`. The count of
      `max_turns` starts again if the run resumes in a new process.
    - A message keeps its author's name. In nested teams, `response_metadata["whoknows_members"]` says for
      which member it speaks.
    - The short question tells the model of an image, but does not show it.
    - A hand-off that whoknows made is sent to no model, and Claude's thinking blocks are dropped where a
      request had a note of ours or lacked a tool, since providers would refuse them.
    - If the chat would end on an assistant's message, the model also gets a short user message that tells it
      to go on. The state does not keep it.
    - With `parallel_tool_calls`, all of several hand-offs run, where stock runs only the first.
    - `structured_response` reaches the caller without being in `state_schema`, which needs no
      `remaining_steps` either. The next request resets it to None.
    - A list with an `operator.add` reducer gains only what was added, where stock repeats it.
    - An agent's name with spaces or accents is sent in a legal form, except in the agent's own tool loop.
    - An agent that adds no message leaves `(finished without a reply)`, where stock repeats the last one.
    - A `RemoteGraph` agent's thread has another id than in stock, made from any `thread_id`.
    - An unknown argument raises, where stock ignores it.

    Args:
        agents: Compiled graphs, each with a name. One may be another supervisor.
        model: Chooses on unsure turns, and writes the answer unless one agent's reply can stand for it.
        tools: The supervisor's own tools, and hand-off tools for either all agents or none.
        prompt: The model's system message, or a function or runnable that makes its input from the state.
        response_format: A schema, or `(prompt, schema)`, for the result's `structured_response`.
        pre_model_hook: A node that runs before each of the supervisor's turns.
        post_model_hook: A node that runs after each, and before any hand-off or tool call takes effect.
        parallel_tool_calls: Whether the model may hand over to several agents at once.
        state_schema: The graph's state. It needs `messages`.
        context_schema: The type of the runtime context.
        output_mode: Whether the history keeps all of an agent's messages, or only its last.
        add_handoff_messages: Whether the history keeps each hand-off call and its result. By default it
            does if the model gets the stock call, and otherwise keeps only calls that the model made.
        handoff_tool_prefix: What the names of hand-off tools start with, in place of `transfer_to_`.
        add_handoff_back_messages: Whether a pair of messages ends each agent's turn. By default they do
            if the history kept the hand-off.
        supervisor_name: The name of the supervisor's node and of its messages.
        include_agent_name: With "inline", the model reads each message's author in its text.
        config_schema: A deprecated name for `context_schema`.
        max_turns: How many turns one request may take.
        when: A function of the graph's state. Where it is false, the model is asked.
        task: A function of that state, which writes a sure turn's task for a hand-off tool that takes one.
        options: Any of `Team`'s options, `descriptions` by name, or a ready `team`.

    Returns:
        The graph, to be compiled. A run of it raises what the model raises on an unsure turn, unless the
        team has a `fallback`. It raises `SelectorError` if the model hands over to a barred agent.

    Raises:
        UsageError: An argument cannot work. This is a `ValueError`.
    """
    if config_schema is not None:
        warnings.warn("Use `context_schema` in place of `config_schema`.", DeprecationWarning, stacklevel=2)
    agents = listed(agents)
    roster = list(Member.roster(map(member_of, agents)))
    names = [member.name for member in roster]
    graph = Supervisor(state_schema or State, context_schema=config_schema or context_schema)
    check_options(options)
    check_model(model)
    check_max_turns(max_turns)
    _check(graph, names, supervisor_name, output_mode, include_agent_name, response_format)

    descriptions, instructions = options.get("descriptions") or {}, options.get("instructions", "")
    toolbox = Toolbox(names, tools, handoff_tool_prefix, add_handoff_messages is not False, descriptions)
    own_model = Model(
        model, prompt, instructions, parallel=parallel_tool_calls, inline=bool(include_agent_name)
    )
    asks_in_full = any(
        (
            *(tools, response_format, pre_model_hook, post_model_hook, own_model.is_computed),
            *(parallel_tool_calls, own_model.has_tools, include_agent_name, handoff_tool_prefix),
            *(add_handoff_messages, add_handoff_back_messages),
        )
    )
    can_hand_off = own_model.can_call(toolbox.offered(names))
    if asks_in_full and not can_hand_off:
        raise UsageError("With these arguments, the `model` must be one that can call tools.")

    graph.team = team_for(toolbox.roster(roster, supervisor_name), **options)
    driver = Driver(graph.team, when=when, task=task)
    graph._visits = visits = Visits(graph.team, names, max_turns, supervisor_name)
    step = Step(
        supervisor_name,
        graph.team,
        Speaker(supervisor_name, driver, visits, own_model, toolbox, asks_in_full, can_hand_off),
        own_model,
        toolbox,
        state_schema or State,
        dict(graph.channels),
        keeps_made_up_calls=asks_in_full,
        pre_model_hook=pre_model_hook,
        post_model_hook=post_model_hook,
        response_format=response_format,
    )
    graph.add_node(supervisor_name, step.node(graph.context_schema), destinations=(*names, END))
    graph.add_edge(START, supervisor_name)
    if add_handoff_back_messages is None and (asks_in_full or add_handoff_messages is False):
        add_handoff_back_messages = add_handoff_messages is not False
    for agent, name in zip(agents, names, strict=True):
        finish = partial(_end_turn, agent, step, output_mode, add_handoff_back_messages)
        graph.add_node(name, worker(agent, visits, output_mode, finish)).add_edge(name, supervisor_name)
    return graph


def _end_turn(
    agent: Agent,
    step: Step,
    output_mode: OutputMode,
    hands_back: bool | None,
    given: Mapping[str, Any],
    update: dict[str, Any],
) -> dict[str, Any]:
    """A worker's update. With `hands_back` None, it hands back if the history has the hand-off."""
    messages, history = update["messages"], given["messages"]
    if hands_back is None:
        hands_back = (
            bool(history) and as_message(history[-1]).response_metadata.get(DESTINATION) == agent.name
        )
    if output_mode == "full_history" and replaces_messages(step.channels):
        # What a hand-off tool sends straight to the agent is not yet in the state.
        sent = (each for each in map(as_message, history) if NOTE not in each.response_metadata)
        messages = list({each.id: each for each in (*sent, *messages)}.values())
    back = handed_back(agent.get_name(), step.name) if hands_back else []
    return dict(own_changes(agent, given, update, step.channels), messages=[*messages, *back])


def _check(
    graph: Supervisor, names: list[str], supervisor: str, output_mode: str, inline: object, schema: object
) -> None:
    if output_mode not in get_args(OutputMode):
        raise UsageError(f"The output_mode must be one of {get_args(OutputMode)}; got {output_mode!r}.")
    if inline not in (None, "inline"):
        raise UsageError(f"include_agent_name must be None or 'inline'; got {inline!r}.")
    if supervisor in names:
        raise UsageError(f"An agent is named {supervisor!r}. Rename it, or pass another supervisor_name.")
    if "messages" not in graph.channels:
        raise UsageError("The state_schema needs a `messages` list, as MessagesState has.")
    if schema and STRUCTURED not in graph.channels:
        raise UsageError(f"With a response_format, the state_schema needs `{STRUCTURED}`.")
