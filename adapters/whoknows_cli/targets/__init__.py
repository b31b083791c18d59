"""Targets from a configuration file: model servers, commands, coding agents and inboxes."""

from importlib.util import find_spec

if find_spec("psutil") is None:
    raise ModuleNotFoundError("Configured targets are not installed. Install whoknows with its extra: [mcp].")

from whoknows_cli.keys import KeyMask
from whoknows_cli.targets.config import Config, read_config
from whoknows_cli.targets.options import EDITING, SESSION, TaskOptions, WorkKind
from whoknows_cli.targets.process import is_delegated
from whoknows_cli.targets.settings import Settings
from whoknows_cli.targets.starter import write_starter
from whoknows_cli.targets.targets import Availability, as_target, check_availability
from whoknows_cli.targets.workspace import Workspace

__all__ = [
    "EDITING",
    "SESSION",
    "Availability",
    "Config",
    "KeyMask",
    "Settings",
    "TaskOptions",
    "WorkKind",
    "Workspace",
    "as_target",
    "check_availability",
    "is_delegated",
    "read_config",
    "write_starter",
]
