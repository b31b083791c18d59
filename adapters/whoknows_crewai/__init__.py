"""Delegation for CrewAI that loses no work, and a manager that is asked only when it is needed."""

from importlib.util import find_spec

if not find_spec("crewai"):
    raise ModuleNotFoundError("whoknows_crewai needs CrewAI. Install whoknows with its extra: [crewai].")

from whoknows_crewai.managing import Manager, decision_id, manager
from whoknows_crewai.tool import DelegationTool, delegation_tool
from whoknows_crewai.watching import watch

__all__ = ["DelegationTool", "Manager", "decision_id", "delegation_tool", "manager", "watch"]
