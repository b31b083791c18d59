"""Keeps AutoGen's own selector to the same rules when a turn is left to it.

The chat's manager records a previous speaker only when its own model chose one. After a turn that
a `selector_func` decided, it would ban a member who did not speak and offer the one who just did.
"""

from collections.abc import Sequence

from autogen_agentchat.teams._group_chat._selector_group_chat import SelectorGroupChatManager

from whoknows_autogen.transcript import Thread


def restrict(manager: SelectorGroupChatManager, eligible: Sequence[str], banned: str | None) -> None:
    """Have the manager's next question offer only the `eligible`, and turn down the `banned`."""
    manager._previous_speaker = banned
    if manager._candidate_func:
        return

    def once(thread: Thread) -> list[str]:
        manager._candidate_func = None
        return list(eligible)

    manager._candidate_func = once
