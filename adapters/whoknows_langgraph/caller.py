"""Which turn of which agent a tool call belongs to, so that a replayed call is a duplicate.

LangGraph's own ids for tasks and tool calls change on time travel, and when a model repeats itself.
The message that the agent is answering does not, so it stands for the turn.
"""

import secrets
from typing import Any

from cachetools import LRUCache
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langgraph.prebuilt import ToolRuntime

from whoknows.adapting import lock_held_across_forks
from whoknows.queue import SourceTurn
from whoknows_langgraph.state import as_message, values_of

_RUNNING_NODES = 4096


class Callers:
    def __init__(self) -> None:
        self._requests: LRUCache[tuple[str, int], tuple[str | None, str]] = LRUCache(_RUNNING_NODES)
        self._lock = lock_held_across_forks()

    def turn(self, runtime: ToolRuntime[Any, Any]) -> SourceTurn:
        messages, metadata = values_of(runtime.state)["messages"], runtime.config["metadata"]
        start = len(messages)
        while start > 1 and _is_tool_use(as_message(messages[start - 1])):
            start -= 1
        request = as_message(messages[start - 1])
        source = metadata.get("lc_agent_name") or as_message(messages[-1]).name or "(agent)"
        # The top-level node's task, which lasts through retries. Within a lone agent it is only this call's.
        node, is_nested, _ = metadata["langgraph_checkpoint_ns"].partition("|")

        if (thread := runtime.config["configurable"].get("thread_id")) and request.id:
            with self._lock:
                # A node that writes the request itself gives it a new id on each retry.
                marks = self._requests.setdefault((node, start), (request.id, request.text))
            return SourceTurn.of(source, str(thread), *marks)
        # With no thread there is no replay, and one message object may well start many runs.
        run = node if is_nested else as_message(messages[min(start, len(messages) - 1)]).id
        return SourceTurn.of(source, str(thread or run or secrets.token_hex(8)), run or node, start)


def _is_tool_use(message: BaseMessage) -> bool:
    return isinstance(message, ToolMessage) or (isinstance(message, AIMessage) and bool(message.tool_calls))
