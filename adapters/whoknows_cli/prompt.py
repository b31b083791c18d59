"""What Claude Code gives its prompt hook. Every prompt waits for this module, so it imports little."""

import json
import re

# Neither a quotation, `>> text`, nor Python's `>>>`.
_ADDRESSED = re.compile(r"\s*((?:>>[^\s>]+(?:\s+|\Z))+)(.*)", re.DOTALL)


def read_event(data: bytes) -> dict[str, str]:
    """The event's fields that are text, or a `ValueError` if it has no prompt."""
    try:
        event = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"The hook's input is not JSON: {error}") from error
    if not (isinstance(event, dict) and isinstance(event.get("prompt"), str)):
        raise ValueError("The hook's input has no prompt. Register it for UserPromptSubmit.")
    return {name: value for name, value in event.items() if isinstance(value, str)}


def address(prompt: str) -> tuple[list[str], str] | None:
    """The targets and the task of `>>a >>b task`, or None for any other prompt."""
    match = _ADDRESSED.match(prompt)
    return ([word.removeprefix(">>") for word in match[1].split()], match[2]) if match else None
