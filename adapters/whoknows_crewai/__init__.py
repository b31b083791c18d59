"""Delegation for CrewAI that loses no work, and a manager that is asked only when it is needed."""

from whoknows_crewai.managing import Manager, manager
from whoknows_crewai.tool import DelegationTool, delegation_tool

__all__ = ["DelegationTool", "Manager", "delegation_tool", "manager"]
