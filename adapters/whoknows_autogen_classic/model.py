"""A classic AutoGen model as a selector, with the chat's own settings for speaker selection."""

import re
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from autogen import Agent, ConversableAgent, GroupChat, GroupChatManager, LLMConfig, OpenAIWrapper

from whoknows import Reply, UsageError
from whoknows_autogen_classic.chat import Messages

Config = LLMConfig | dict[str, Any]

_STOCK = {field.name: field.default for field in fields(GroupChat)}


def client_for(config: Config, chat: GroupChat) -> OpenAIWrapper:
    """A client with those of the chat's custom client classes that `config` names."""
    agent = ConversableAgent("selector", llm_config=config)
    given: Any = chat.select_speaker_auto_model_client_cls or []
    classes = {each.__name__: each for each in (given if isinstance(given, list) else [given])}
    for entry in _entries(config):
        if custom := classes.get(entry.get("model_client_cls")):
            agent.register_model_client(custom)
    assert agent.client
    return agent.client


def chats_client(chat: GroupChat, manager: GroupChatManager | None) -> OpenAIWrapper:
    """The model that `"auto"` would ask."""
    if chat.select_speaker_auto_llm_config:
        return client_for(chat.select_speaker_auto_llm_config, chat)
    if manager and manager.client:
        return manager.client
    raise UsageError(
        "No model can be asked. Give an llm_config to speaker_selection_method or to the manager."
    )


def chats_config(chat: GroupChat, manager: GroupChatManager | None) -> Config | None:
    return chat.select_speaker_auto_llm_config or (manager and manager.llm_config) or None


def model_name(config: Config | None) -> str:
    """A config may list several models, to be tried in turn."""
    return ", ".join(entry.get("model") or "" for entry in _entries(config)) if config else ""


def own_prompt(chat: GroupChat) -> str:
    """What the user has the chat tell its model, by a template or a subclass. Nothing if it is AutoGen's."""
    parts = []
    for setting, method in (
        ("select_speaker_message_template", "select_speaker_msg"),
        ("select_speaker_prompt_template", "select_speaker_prompt"),
    ):
        render = getattr(chat, method)
        is_overridden = getattr(render, "__func__", None) is not getattr(GroupChat, method)
        if is_overridden or getattr(chat, setting) != _STOCK[setting]:
            parts.append(render(chat.agents) or "(none)")
    if chat.select_speaker_transform_messages:
        parts.append("The history is transformed.")
    return "\n".join(parts)


def own_context(chat: GroupChat, agents: list[Agent]) -> Messages:
    """What `"auto"` shows its model before the question, after the chat's transforms."""
    history = [_plain(message) for message in chat.messages]
    if transforms := chat.select_speaker_transform_messages:
        reader = ConversableAgent("selector", llm_config=False)
        transforms.add_to_agent(reader)
        history = reader.process_all_messages_before_reply(history)
    return [{"role": "system", "content": chat.select_speaker_msg(agents)}, *history]


def ask(client: OpenAIWrapper, prompt: str, *, after: Sequence[dict[str, Any]] = ()) -> Reply:
    response = client.create(messages=[*after, {"role": "user", "content": prompt}])
    reply = client.extract_text_or_completion_object(response)[0]
    text = reply.get("content") if isinstance(reply, dict) else getattr(reply, "content", reply)
    usage = getattr(response, "usage", None)  # A custom client's response need have none.
    tokens = (getattr(usage, name, 0) or 0 for name in ("prompt_tokens", "completion_tokens"))
    return Reply(text if isinstance(text, str) else "", *tokens)


def _entries(config: Config) -> list[Any]:
    return config.get("config_list") or [config]


def _plain(message: dict[str, Any]) -> dict[str, Any]:
    """A message that every provider takes: no call that lacks its result, and a legal name."""
    name = re.sub(r"[^a-zA-Z0-9_-]", "_", message.get("name") or "user")[:64]
    return {"role": "user", "name": name, "content": message["content"] or "(no text)"}
