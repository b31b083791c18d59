"""whoknows for the OpenAI Agents SDK."""

from importlib.util import find_spec

if not find_spec("agents"):
    raise ModuleNotFoundError(
        "whoknows_openai_agents needs openai-agents. Install whoknows with its extra: [openai-agents]."
    )

from whoknows_openai_agents.routing import decisions, routed, team_of

__all__ = ["decisions", "routed", "team_of"]
