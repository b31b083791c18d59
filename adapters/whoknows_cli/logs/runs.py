"""Makes chats of runs, in which the nodes of a graph or the agents of a trace take steps.

A router that calls no tool leaves no pick in the messages. Its picks are where the runs branch: it is the
node after which the most different ones have run. Runs that always take one path have no router.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from whoknows_cli.logs.chats import NO_REPLY, Chat, Message

START = "__start__"
# The nodes that LangChain's agents have besides that of their model.
_PLUMBING = re.compile(
    r"tools|.+\.(before|after)_(agent|model)|(pre|post)_model_hook|generate_structured_response"
)


@dataclass(frozen=True, slots=True)
class Step:
    nodes: tuple[str, ...]
    """Those that ran, side by side. There are none if the log does not say."""
    messages: tuple[Message, ...]


@dataclass(frozen=True, slots=True)
class Run:
    """The work on one request. Its first step has the request, and is that of `START` if that may route."""

    steps: tuple[Step, ...]
    thread: str | None
    subagents: Mapping[str, str] = field(default_factory=dict)


def chats_of(runs: Sequence[Run], router: str | None) -> Iterator[Chat]:
    """A chat for each run. The `router` is found if it is not given."""
    paths = [_path(run) for run in runs]
    has_transfers = any(each.transfers for path in paths for step in path for each in step.messages)
    followers: dict[str, set[tuple[str, ...]]] = {}
    for path in paths:
        for step, following in pairwise(path):
            if len(step.nodes) == 1:
                followers.setdefault(step.nodes[0], set()).add(following.nodes)
    branching = [node for node, others in followers.items() if len(others) > 1]
    router = router or max(branching, key=lambda node: len(followers[node]), default=None)
    for run, path in zip(runs, paths, strict=True):
        if router in followers and not has_transfers:
            messages = tuple(_with_picks(path, router, followers[router]))
            yield Chat(messages, run.thread, picks="calls", router=router)
        else:
            messages = tuple(each for step in path for each in _signed(step))
            yield Chat(messages, run.thread, picks="calls", subagents=run.subagents)


def _path(run: Run) -> list[Step]:
    """The steps, with a node's loop through its tools as one step."""
    path: list[Step] = []
    for step in run.steps:
        is_tools = bool(step.messages) and all(each.role == "tool" for each in step.messages)
        is_plumbing = all(map(_PLUMBING.fullmatch, step.nodes))
        if path and (is_tools or is_plumbing or step.nodes == path[-1].nodes):
            path[-1] = Step(path[-1].nodes, path[-1].messages + step.messages)
        else:
            path.append(step)
    return path


def _with_picks(path: Sequence[Step], router: str, choices: set[tuple[str, ...]]) -> Iterator[Message]:
    """What a node that is never picked writes after a member, as to sign off, counts as that member's."""
    member = None
    for step, following in zip(path, [*path[1:], Step((), ())], strict=True):
        is_router = step.nodes == (router,)
        if step is path[0]:
            yield from step.messages
        elif member and not is_router:
            member = step.nodes[0] if step.nodes in choices else member
            yield from (replace(m, name=member) if m.role == "assistant" else m for m in _signed(step))
        if is_router and len(following.nodes) == 1:
            member = following.nodes[0]
            yield Message("assistant", name=router, handoff=member)
            if not following.messages:
                yield Message("assistant", NO_REPLY, member)
        elif is_router:
            member = None
            yield Message("assistant", step.messages[-1].text if step.messages else "", router)


def _signed(step: Step) -> Iterator[Message]:
    """Hand-built graphs often wrap a node's reply in a user's message under the node's name."""
    node = step.nodes[0] if len(step.nodes) == 1 and step.nodes != (START,) else None
    for each in step.messages:
        is_reply = each.role == "assistant" or (each.role == "user" and each.name in step.nodes)
        yield replace(each, role="assistant", name=each.name or node) if is_reply else each


def additions(messages: Iterable[Message], seen: set[object]) -> tuple[Message, ...]:
    """Those of a state's messages that no earlier state had. They are added to `seen`."""
    keyed = {each.id or (place, each.text): each for place, each in enumerate(messages)}
    new = tuple(each for key, each in keyed.items() if key not in seen)
    seen.update(keyed)
    return new
