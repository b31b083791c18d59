"""Writes a first configuration from the programs that are installed."""

from pathlib import Path
from shutil import which

from whoknows import UsageError
from whoknows_cli.targets.presets import PRESETS

_HEADING = """\
# The targets of `whoknows mcp`. Restart the server after a change.
# A "free" target runs at once. For a "metered" or "unknown" one, you are asked first.
"""
_SERVER = """
[targets.{name}]
description = "A local model, for summaries and boilerplate"
url = "http://127.0.0.1:{port}/v1"
cost = "free"
# model = "NAME"  # By default, the first that the server lists.
"""
_AGENT = """
[targets.{name}]
description = "{description}"
agent = "{name}"
cost = "metered"
"""
_SERVERS = {"ollama": ("ollama", 11434), "lms": ("lmstudio", 1234), "llama-server": ("llamacpp", 8080)}


def write_starter(path: Path) -> list[str]:
    """Create a configuration at `path`, and return its targets' names. Missing programs become comments.

    Raises:
        UsageError: The file exists already.
    """
    sections = {
        program: (name, _SERVER.format(name=name, port=port)) for program, (name, port) in _SERVERS.items()
    }
    for name, preset in PRESETS.items():
        sections[name] = name, _AGENT.format(name=name, description=preset.description)
    found, examples = {}, []
    for program, (name, section) in sections.items():
        if which(program):
            found[name] = section
        else:
            examples.append(section.replace("\n", "\n# ").rstrip("# "))
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as stream:
            stream.writelines([_HEADING, *found.values(), *examples])
    except FileExistsError:
        raise UsageError(f"{path} exists already, and was left as it is.") from None
    return list(found)
