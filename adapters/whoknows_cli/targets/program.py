"""Targets that are programs: the user's own commands, and the agents that have a preset."""

from collections.abc import Collection
from pathlib import Path

from whoknows.queue import Job
from whoknows_cli.targets.options import EDITING, TaskOptions
from whoknows_cli.targets.presets import PRESETS
from whoknows_cli.targets.process import TargetError, inherited, run_program
from whoknows_cli.targets.settings import Settings


def program_of(settings: Settings) -> str:
    """The name or path of the program that a command or an agent starts."""
    return (settings.command or PRESETS[str(settings.agent)].command)[0]


def ask_program(
    settings: Settings, job: Job, options: TaskOptions, model: str | None, cwd: Path, files: Collection[Path]
) -> str:
    """Run a command or an agent on a job, and return what it prints.

    Args:
        settings: The target.
        job: The task. If it is cancelled, the program is ended.
        options: The kind of work, and any session to continue.
        model: The model that the program should use, if one was named.
        cwd: The folder to run in.
        files: The paths to tell it of.

    Raises:
        TargetError: It could not start, failed, or gave no answer.
    """
    may_edit = options.kind in EDITING
    prompt = job.prompt + ("\n\nFiles:\n" + "\n".join(map(str, files)) if files else "")
    if settings.command:
        resume = [*settings.resume, options.resume] if settings.resume and options.resume else []
        env = inherited(settings.env) | {
            "WHOKNOWS_KIND": options.kind,
            "WHOKNOWS_MAY_EDIT": str(int(may_edit)),
            "WHOKNOWS_MODEL": model or "",
        }
        return run_program([*settings.command, *resume], prompt, job, cwd, env)

    preset = PRESETS[str(settings.agent)]
    mode = preset.editing if may_edit else preset.reading
    assert mode is not None, "Settings.why_not rules out such work."
    command = [*preset.command, *preset.extras(), *mode]
    command += [f"--model={model}"] if model else []
    command += [*preset.resume, options.resume] if options.resume else []
    # Our words come first, so that a task that starts with a slash is not read as the agent's own command.
    rule = "You may edit files in this folder." if may_edit else "Change no files."
    env = {**inherited([*preset.reads, *settings.env]), **preset.env}
    answer = run_program(command, f"{rule} End with your complete answer.\n\n{prompt}", job, cwd, env)
    if not answer.strip():
        raise TargetError(f"{settings.agent} ended without an answer.")
    return answer
