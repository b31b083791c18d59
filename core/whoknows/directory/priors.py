"""What the host says of a member before it has done anything."""

import re

from whoknows.members import Member

# What every agent is told says nothing about this one.
_BOILERPLATE = re.compile(
    r"\b(?:you are |you're )?an? (?:(?:helpful|friendly|useful|general-purpose),? (?:and )?)+(?:ai )?"
    r"(?:assistant|agent)\b\.?|\b(?:you are|you're) an? (?:ai )?(?:assistant|agent)\b\.?"
    r"|\b(?:reply|respond|say) (?:with )?\W?TERMINATE\b[^.\n]{0,80}\.?|\bsolve tasks using your tools\.",
    re.IGNORECASE,
)
_WORD_GAP = re.compile(r"[_-]+|(?<=[a-z])(?=[A-Z])")
_MOST_EXAMPLES = 200


def prior_texts(member: Member) -> list[str]:
    """Texts that stand for requests to `member`. The first is its description."""
    description = _BOILERPLATE.sub("", member.description[:4000]).strip()
    tools = [_WORD_GAP.sub(" ", tool) for tool in member.tools]
    others = [*member.examples, *member.affinity, *tools][:_MOST_EXAMPLES]
    return [f"{_WORD_GAP.sub(' ', member.name)}: {description or ', '.join(tools)}", *others]
