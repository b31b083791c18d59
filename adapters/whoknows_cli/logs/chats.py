"""What every reader makes of a log: chats, of one kind of message."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from whoknows import Member

Role = Literal["user", "assistant", "tool", "system"]

NO_REPLY = "Done."
"""Stands for a reply that the log lacks. An empty one would count against its member."""

# As langgraph-supervisor, the OpenAI Agents SDK and ADK name their tools.
_TRANSFER = re.compile(r"(?:transfer|hand_?off|delegate|assign)_(?:back_)?to_(.+)", re.IGNORECASE)
# One tool may serve all members, as in ADK and LangChain's guide, deepagents, and CrewAI.
_MEMBER_ARGUMENTS = ("agent_name", "subagent_type", "coworker")


@dataclass(frozen=True, slots=True)
class Call:
    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    id: str | None = None

    @property
    def is_transfer(self) -> bool:
        """Whether the conversation goes to another agent. Any other call gets a result."""
        return bool(_TRANSFER.fullmatch(self.name))

    @property
    def target(self) -> str | None:
        """The agent that the call names."""
        transfer = _TRANSFER.fullmatch(self.name)
        return label(self.arguments, *_MEMBER_ARGUMENTS) or (transfer[1] if transfer else None)

    @property
    def written(self) -> list[object]:
        """The arguments that do not name the agent."""
        return [v for key, v in self.arguments.items() if key not in _MEMBER_ARGUMENTS and v is not None]


@dataclass(frozen=True, slots=True)
class Message:
    role: Role
    text: str = ""
    name: str | None = None
    id: str | None = None
    calls: tuple[Call, ...] = ()
    answers: str | None = None
    """The id of the call whose result this is."""
    tool: str | None = None
    """What this is the result of, if no call says so."""
    failed: bool = False
    declined: bool = False
    handoff: str | None = None
    attachments: tuple[str, ...] = ()

    @property
    def transfers(self) -> list[str]:
        """To whom it passes the conversation."""
        targets = [self.handoff, *(call.target for call in self.calls if call.is_transfer)]
        return [target for target in targets if target]

    def for_team(self) -> dict[str, Any]:
        parts = [{"type": "text", "text": self.text}, *({"type": kind} for kind in self.attachments)]
        fields = {
            "name": self.name,
            "id": self.id,
            "tool_calls": [{"id": c.id, "name": c.name, "arguments": c.arguments} for c in self.calls],
            "tool_call_id": self.answers,
            "tool": self.tool,
            "is_error": self.failed,
            "declined": self.declined,
            "handoff": self.handoff,
        }
        given = {key: value for key, value in fields.items() if value}
        return {"role": self.role, "content": parts if self.attachments else self.text, **given}


@dataclass(frozen=True, slots=True)
class Chat:
    """One conversation as it was logged, or a part of one, with what its producer tells of it."""

    messages: tuple[Message, ...]
    id: str | None = None
    is_snapshot: bool = False
    """Whether it may repeat what an earlier record of the conversation holds."""
    members: tuple[Member, ...] = ()
    """Those that the record itself lists."""
    participants: tuple[Member, ...] = ()
    """Those in the framework's own state, which a file of members overrides."""
    picks: Literal["speakers", "calls"] | None = None
    """How picks show: in who speaks next, or in a router's calls. A bare list of messages does not say."""
    router: str | None = None
    subagents: Mapping[str, str] = field(default_factory=dict)
    """The agents that were seen to run inside a tool, by the tool's name."""
    finish: bool = False
    """Whether a selector, which writes no message, was also asked when the work was done."""
    asks_after_tools: bool = False
    """Whether a tool's result ends its caller's turn, as in classic AutoGen."""
    repeats: bool = True
    """Whether the framework lets a member speak twice running, unless it is told otherwise."""
    whole: bool = False
    """Whether a member who is picked gets the whole request."""
    if_empty: str = "conversations with no messages"
    """What to call it in the list of what was left out."""


def label(fields: Mapping[str, Any], *keys: str) -> str | None:
    """The first of `keys` that holds a name or an id."""
    for key in keys:
        if type(value := fields.get(key)) in (str, int) and str(value).strip():
            return str(value).strip()
    return None
