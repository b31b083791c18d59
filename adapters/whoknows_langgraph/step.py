"""The supervisor's step: a small graph with the nodes of the stock supervisor's own agent.

The hooks and the hand-off tools run on every turn, whether a model was called or not.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast, get_type_hints

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langgraph.errors import ParentCommand
from langgraph.graph import END, START, StateGraph
from langgraph.managed import RemainingSteps
from langgraph.prebuilt.tool_node import ToolCallWithContext
from langgraph.types import Command, Send
from typing_extensions import TypedDict, is_typeddict

from whoknows import Team
from whoknows.steps import Steps, arun, run
from whoknows_langgraph.model import Model
from whoknows_langgraph.outgoing import is_made_up
from whoknows_langgraph.records import recorded
from whoknows_langgraph.selector import invoke
from whoknows_langgraph.speaker import Occasion, Speaker
from whoknows_langgraph.state import Channels, as_message, changes, replaces_messages, values_of
from whoknows_langgraph.toolbox import Toolbox
from whoknows_langgraph.transcript import caller, role_of, signer
from whoknows_langgraph.visits import Place

STRUCTURED = "structured_response"

_PLACE = "whoknows_place"
"""In the step's `configurable`: where it stands in the supervisor's graph."""
_SPOKE, _SHOWN = "whoknows_spoke", "llm_input_messages"
_OUT_OF_STEPS = "Sorry, need more steps to process this request."


@dataclass(frozen=True)
class Step:
    name: str
    team: Team
    speaker: Speaker
    model: Model
    toolbox: Toolbox
    schema: type[Any]
    channels: Channels
    """Those of the supervisor's graph."""
    keeps_made_up_calls: bool
    pre_model_hook: Any
    post_model_hook: Any
    response_format: Any

    def node(self, context_schema: type[Any] | None) -> Runnable[Any, Command[str]]:
        graph = self._graph(context_schema).compile(name=self.name)

        # LangGraph finds the subgraph, for `get_state` and drawings, by reading these two closures.
        def supervise(state: Any, config: RunnableConfig) -> Command[str]:
            return run(self._supervise(graph, values_of(state), config))

        async def asupervise(state: Any, config: RunnableConfig) -> Command[str]:
            return await arun(self._supervise(graph, values_of(state), config))

        return RunnableLambda(supervise, asupervise, name=self.name)

    def _graph(self, context_schema: type[Any] | None) -> StateGraph[Any, Any, Any, Any]:
        def speak(state: Any, config: RunnableConfig) -> dict[str, Any]:
            return run(self._speak(state, config, is_async=False))

        async def aspeak(state: Any, config: RunnableConfig) -> dict[str, Any]:
            return await arun(self._speak(state, config, is_async=True))

        def structure(state: Any, config: RunnableConfig) -> dict[str, Any]:
            return run(self._structure(state, config))

        async def astructure(state: Any, config: RunnableConfig) -> dict[str, Any]:
            return await arun(self._structure(state, config))

        graph = StateGraph(self.schema, context_schema=context_schema)
        fields = {"remaining_steps": RemainingSteps} | get_type_hints(self.schema, include_extras=True)
        wider = cast(Any, TypedDict)("SupervisorState", fields | {_SPOKE: bool, _SHOWN: list})
        graph.add_node("agent", RunnableLambda(speak, aspeak), input_schema=wider)
        graph.add_node("tools", self.toolbox.node)
        first, last, end = "agent", "agent", END
        if self.pre_model_hook:
            graph.add_node(first := "pre_model_hook", self.pre_model_hook).add_edge(first, "agent")
        if self.post_model_hook:
            graph.add_node(last := "post_model_hook", self.post_model_hook).add_edge("agent", last)
        if self.response_format:
            graph.add_node(end := "generate_structured_response", RunnableLambda(structure, astructure))

        def after_model(state: Any) -> str | list[Send]:
            return self._pending(state) or (first if self._own_calls(state) else end)

        def after_tools(state: Any) -> str:
            messages = values_of(state)["messages"]
            calls = getattr(caller(messages, len(messages) - 1), "tool_calls", ())
            tools = (self.toolbox.tools.get(call["name"]) for call in calls)
            return END if any(tool and tool.return_direct for tool in tools) else first

        graph.add_edge(START, first)
        graph.add_conditional_edges(last, after_model, ["tools", first, end])
        return graph.add_conditional_edges("tools", after_tools, [first, END])

    def _supervise(
        self, graph: Any, values: Mapping[str, Any], config: RunnableConfig
    ) -> Steps[Command[str]]:
        inner: RunnableConfig = {
            **config,
            "configurable": config["configurable"] | {_PLACE: Place.of(config)},
        }
        try:
            command: Command[Any] = Command(update=(yield from invoke(graph, dict(values), inner)))
        except ParentCommand as handoff:
            command = handoff.args[0]
        written = command.update or {}
        written = dict(written) if isinstance(written, Mapping | list | tuple) else vars(written)
        update = {key: value for key, value in written.items() if key in self.channels}
        # Callers read chunk["supervisor"]["messages"] on every turn.
        update.setdefault("messages", values["messages"])
        if not self.keeps_made_up_calls:
            update["messages"] = [each for each in update["messages"] if not is_made_up(each)]
        return Command(goto=command.goto, update=changes(values, update, self.channels))

    def _speak(
        self, state: Mapping[str, Any], config: RunnableConfig, is_async: bool
    ) -> Steps[dict[str, Any]]:
        messages, place = state["messages"], config["configurable"][_PLACE]
        shown = self._typed({**state, "messages": state.get(_SHOWN) or messages})
        prompted = yield from self.model.prompted(shown, config)
        occasion = Occasion(
            self._typed(state), messages, prompted, place, config, bool(state.get(_SPOKE)), is_async
        )
        decision, message = yield from self.speaker.speak(occasion)

        written: list[Any] = []
        if messages and not occasion.follows_itself and replaces_messages(self.channels):
            written.append(recorded(messages[-1], self.team, decision, place.thread))
        if message:
            message.name = self.name  # In place, as LangGraph's own agents do it.
            is_too_late = message.tool_calls and state.get("remaining_steps", 2) < 2
            written.append(AIMessage(_OUT_OF_STEPS, id=message.id) if is_too_late else message)
        update = {"messages": written, _SPOKE: bool(message)}
        # An earlier request's must not pass for this one's.
        is_stale = state.get(STRUCTURED) is not None and role_of(as_message(messages[-1])) == "user"
        return update | {STRUCTURED: None} if is_stale else update

    def _structure(self, state: Any, config: RunnableConfig) -> Steps[dict[str, Any]]:
        messages = values_of(state)["messages"]
        return {STRUCTURED: (yield from self.model.structured(messages, self.response_format, config))}

    def _typed(self, state: Mapping[str, Any]) -> Any:
        """The state as the user's own functions expect it."""
        values = {key: value for key, value in state.items() if key not in (_SPOKE, _SHOWN)}
        if is_typeddict(self.schema):
            return values
        return self.schema(**{key: values[key] for key in get_type_hints(self.schema) if key in values})

    def _pending(self, state: Any) -> str | list[Send]:
        """Where the supervisor's last calls go, but for those that a hook has answered."""
        messages = values_of(state)["messages"]
        calls = self._own_calls(state)
        answered = {each.tool_call_id for each in messages[-len(calls) :] if isinstance(each, ToolMessage)}
        pending = [call for call in calls if call["id"] not in answered]
        # Only when they run as one task does ToolNode join hand-offs to several agents.
        if pending and not answered and all(call["name"] in self.toolbox.destinations for call in calls):
            return "tools"
        # Only this form gives a tool its state in every release of LangGraph 1.
        sent = (
            ToolCallWithContext(__type="tool_call_with_context", tool_call=call, state=state)
            for call in pending
        )
        return [Send("tools", each) for each in sent]

    def _own_calls(self, state: Any) -> list[Any]:
        """The calls of the last message, or of the one that it answers, if that is the supervisor's."""
        messages = values_of(state)["messages"]
        last = caller(messages, len(messages) - 1) if messages else None
        if not isinstance(last, AIMessage) or signer(last, self.toolbox.destinations.values()):
            return []
        return last.tool_calls
