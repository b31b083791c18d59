"""whoknows for LangGraph."""

from importlib.util import find_spec

if not find_spec("langgraph"):
    raise ModuleNotFoundError(
        "whoknows_langgraph needs LangGraph. Install whoknows with its extra: [langgraph]."
    )

from whoknows_langgraph.delegation import delegation_tool
from whoknows_langgraph.router import Router
from whoknows_langgraph.supervisor import create_supervisor

__all__ = ["Router", "create_supervisor", "delegation_tool"]
