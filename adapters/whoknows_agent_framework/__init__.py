"""whoknows for Microsoft Agent Framework."""

from importlib.util import find_spec

if not find_spec("agent_framework_orchestrations"):
    raise ModuleNotFoundError(
        "whoknows_agent_framework needs Agent Framework. Install whoknows with its extra: [agent-framework]."
    )

from whoknows_agent_framework.selection import SelectionFunc, selection_func

__all__ = ["SelectionFunc", "selection_func"]
