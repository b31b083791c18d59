"""How to run each coding agent without a terminal, so that it reads only, or edits in one folder only.

Each allows a few tools rather than denying some, because a mode's name cannot be trusted: Gemini's
`plan` leaves itself when nobody is there to ask, and OpenCode's keeps its shell. None tells its agent to
trust the workspace, whose own settings can start programs.

The flags were checked on Linux with claude 2.1.358, codex 0.177.4, gemini 0.72.0 and opencode 1.19.5. A
scripted model tried to write in `cwd`, in its parent and outside the workspace, with the agent's tools and
through a shell, and the user's own settings allowed all of that. Only the write in `cwd` happened, and only
for an editing kind.
"""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

_POLICIES = Path(__file__).parent / "policies"
_KEYRING = "DBUS_SESSION_BUS_ADDRESS"


@dataclass(frozen=True, slots=True, kw_only=True)
class Preset:
    description: str
    command: tuple[str, ...]
    """Reads the task from standard input, and prints only the answer."""
    reading: tuple[str, ...]
    editing: tuple[str, ...] | None
    """None if the program's edits cannot be kept inside its working folder."""
    resume: tuple[str, ...]
    """A session's id follows these."""
    reads: tuple[str, ...]
    """The variables that hold its own settings and sign-in."""
    env: Mapping[str, str] = field(default_factory=dict)
    extras: Callable[[], list[str]] = list
    """Arguments that depend on the user's own files."""


def _claude_settings() -> list[str]:
    """`--restricted` skips the user's settings too, and they may say which provider gets the work."""
    path = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude") / "settings.json"
    return [f"--settings={path}"] if path.is_file() else []


_OPENCODE_READER = {
    "mode": "primary",
    "permission": {"*": "deny", "read": "allow", "glob": "allow", "grep": "allow", "list": "allow"},
}

PRESETS = {
    "claude": Preset(
        description="Claude Code, a coding agent",
        # Without --restricted, a rule of the user's that allows edits would allow them anywhere.
        command=("claude", "--print", "--restricted", "--strict-mcp-config"),
        extras=_claude_settings,
        reading=("--permission-mode=dontAsk", "--tools=Read,Grep,Glob"),
        editing=("--permission-mode=acceptEdits", "--tools=Read,Grep,Glob,Edit,Write"),
        resume=("--resume",),
        reads=("ANTHROPIC_*", "CLAUDE_*", "CLOUD_ML_REGION", "AWS_REGION", "AWS_PROFILE", "DISABLE_*"),
    ),
    "codex": Preset(
        description="Codex, a coding agent",
        # A rule that allows a command would let it out of the sandbox.
        command=("codex", "exec", "--skip-git-repo-check", "--ignore-rules", "--color=never"),
        reading=("--sandbox=read-only",),
        editing=("--sandbox=workspace-write",),
        resume=("resume",),
        reads=("CODEX_*", "OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_ORG*", "OPENAI_PROJECT*", _KEYRING),
    ),
    "gemini": Preset(
        description="Gemini CLI, a coding agent",
        command=("gemini", "--output-format=text", "--policy", str(_POLICIES / "gemini-read.toml")),
        reading=("--approval-mode=default",),
        editing=("--approval-mode=auto_edit", "--policy", str(_POLICIES / "gemini-edit.toml")),
        resume=("--resume",),
        reads=(
            *("GEMINI_*", "GOOGLE_API_KEY", "GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_*_BASE_URL"),
            *("GOOGLE_CLOUD_PROJECT*", "GOOGLE_CLOUD_LOCATION", "GOOGLE_GENAI_*", _KEYRING),
        ),
    ),
    "opencode": Preset(
        description="OpenCode, a coding agent",
        command=("opencode", "run", "--pure"),
        reading=("--agent=whoknows-reader",),
        editing=None,
        resume=("--session",),
        reads=("OPENCODE_*",),
        env={
            "OPENCODE_CONFIG_CONTENT": json.dumps({"agent": {"whoknows-reader": _OPENCODE_READER}}),
            "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
        },
    ),
}
