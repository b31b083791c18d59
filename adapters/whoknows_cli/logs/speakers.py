"""Works out who is who in a log: the person, the router and the members."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from whoknows import Member, UsageError
from whoknows_cli.logs.chats import Call, Chat, Message
from whoknows_cli.logs.members import Names, spelling


def with_roles(chat: Chat, members: Names) -> Chat:
    """The chat with the role `user` on a person's messages only.

    Classic AutoGen and many graphs give that role to members too, so that it has more names than the
    opener's. There the first message is the request, whoever wrote it, and later names are members'.
    """
    spoken = [each for each in chat.messages if each.role in ("user", "assistant")]
    if chat.picks or not spoken:
        return chat
    opener = spoken[0]
    others = {each.name for each in spoken if each.role == "user"} - {opener.name, None, "user"}
    is_classic = bool(others) and bool(opener.name or opener.role == "user")

    def settled(message: Message) -> Message:
        if message is opener:
            return replace(message, role="user") if is_classic else message
        if message.role not in ("user", "assistant") or not message.name:
            return message
        if members.find(message.name) or (is_classic and not members and message.name != "user"):
            return replace(message, role="assistant")
        return replace(message, role="user") if is_classic and message.name == opener.name else message

    return replace(chat, messages=tuple(map(settled, chat.messages)), asks_after_tools=is_classic)


def called(call: Call, subagents: Mapping[str, str], members: Names) -> str | None:
    """The name of the agent that a call goes to. None for an ordinary tool."""
    if call.target:
        return call.target
    for name in (call.name, subagents.get(call.name), call.name.removeprefix("ask_").removeprefix("call_")):
        if members.find(name):
            return name
    return subagents.get(call.name)


def find_router(chats: Sequence[Chat], subagents: Mapping[str, str]) -> str | None:
    """The one that the readers name, or else whoever is most often first to reply, if it calls on agents.

    It is "" if it has no name, and None if there is no such agent.
    """
    if named := Counter(chat.router for chat in chats if chat.router):
        return named.most_common(1)[0][0]
    chats = [chat for chat in chats if chat.picks != "speakers"]
    callers = {
        each.name or ""
        for chat, members in ((chat, Names.of(chat.members)) for chat in chats)
        for each in replies(chat)
        if any(called(call, subagents, members) for call in each.calls)
    }
    first = Counter(reply.name or "" for chat in chats if (reply := next(replies(chat), None)))
    # A run may start at the member that answered last. Who is only ever called on is no candidate.
    targets = {spelling(name) for chat in chats for each in replies(chat) for name in each.transfers}
    openers = [name for name, _ in first.most_common() if name in callers or spelling(name) not in targets]
    return openers[0] if openers and openers[0] in callers else None


def with_picks(chats: Sequence[Chat], router: str | None) -> list[Chat]:
    """Settle how picks show in the bare lists of messages."""
    if router is None:
        return [replace(chat, picks=chat.picks or "speakers") for chat in chats]
    said = (each for chat in chats for each in replies(chat))
    if any(each.transfers or (each.calls and each.name in (None, router)) for each in said):
        return [replace(chat, picks=chat.picks or "calls") for chat in chats]
    return [
        chat if chat.picks else replace(chat, messages=tuple(_transferred(chat, router)), picks="calls")
        for chat in chats
    ]


def _transferred(chat: Chat, router: str) -> Iterator[Message]:
    """A supervisor may keep its transfers out of the messages. Then each new speaker was its pick."""
    speaker = None
    for each in chat.messages:
        if each.role == "assistant" and each.name not in (None, speaker, router):
            yield Message("assistant", name=router, handoff=each.name)
        speaker = speaker if each.role == "tool" else each.name
        yield each


def find_members(
    chats: Sequence[Chat], subagents: Mapping[str, str], routers: set[str]
) -> tuple[Member, ...]:
    """All whom the router calls on, or all who speak in a group chat, each in its commonest spelling.

    Raises:
        UsageError: The names cannot be those of one team.
    """
    picked: list[str | None] = []
    for chat in chats:
        for each in replies(chat):
            if chat.picks == "speakers":
                picked.append(each.name)
            elif spelling(each.name or "") in routers:
                picked += [each.handoff, *(called(call, subagents, Names.of(())) for call in each.calls)]
    # An agent's own name is better than what the name of its tool has made of it.
    speakers = Counter(each.name for chat in chats for each in replies(chat))
    usual: dict[str, str] = {}
    for name, _ in (*speakers.most_common(), *Counter(picked).most_common()):
        if name:
            usual.setdefault(spelling(name), " ".join(name.split()))
    names = sorted(usual[key] for key in {spelling(name) for name in picked if name} - routers)
    try:
        return Member.roster(map(Member, names)) if names else ()
    except UsageError as error:
        raise UsageError(f"The log's speakers cannot be one team. {error} Or pass --members FILE.") from error


def replies(chat: Chat) -> Iterator[Message]:
    return (each for each in chat.messages if each.role == "assistant")
