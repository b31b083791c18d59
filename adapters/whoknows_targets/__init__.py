"""Targets from a configuration file: model servers, commands, coding agents and inboxes."""

from importlib.util import find_spec

if not all(map(find_spec, ["openai", "psutil"])):
    raise ModuleNotFoundError("Configured targets are not installed. Install whoknows with its extra: [mcp].")

from whoknows_targets.brief import EDITING, SESSION, Brief, Kind
from whoknows_targets.config import read_config
from whoknows_targets.keys import Keys
from whoknows_targets.process import is_delegated
from whoknows_targets.running import Presence, as_target, find
from whoknows_targets.settings import Settings
from whoknows_targets.starter import write_starter
from whoknows_targets.workspace import Workspace

__all__ = [
    "EDITING",
    "SESSION",
    "Brief",
    "Keys",
    "Kind",
    "Presence",
    "Settings",
    "Workspace",
    "as_target",
    "find",
    "is_delegated",
    "read_config",
    "write_starter",
]
