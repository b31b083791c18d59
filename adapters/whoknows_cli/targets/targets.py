"""Turns settings into targets of the queue, and says whether they can work now."""

from collections.abc import Awaitable
from dataclasses import dataclass
from pathlib import Path

from whoknows import WhoknowsError
from whoknows.queue import Job, Target
from whoknows_cli.keys import KeyMask
from whoknows_cli.targets.chat import ask_model
from whoknows_cli.targets.options import TaskOptions
from whoknows_cli.targets.process import TargetError, locate
from whoknows_cli.targets.program import ask_program, program_of
from whoknows_cli.targets.settings import Settings
from whoknows_cli.targets.workspace import Workspace


@dataclass(frozen=True, slots=True)
class Availability:
    """Whether a target can work now, and with which models."""

    models: list[str]
    problem: str | None = None
    """Why the target cannot work now."""


async def check_availability(settings: Settings) -> Availability:
    """Ask a model server for its models, or look for a program. A failure is returned as `problem`."""
    try:
        if settings.url:
            offered = await settings.server.models()
            return Availability(settings.named_models or offered)
        if not settings.inbox:
            locate(program_of(settings))
    except WhoknowsError as error:
        return Availability(settings.named_models, str(error))
    return Availability(settings.named_models)


def as_target(name: str, settings: Settings, keys: KeyMask) -> Target:
    """Make a target of the queue.

    Args:
        name: The target's name.
        settings: Its table in the configuration.
        keys: Hides secrets in its results, and in the files that a model is sent.

    Returns:
        A target whose jobs must have a workspace's path as their thread, and `TaskOptions` as their options.
    """

    def clean(result: str) -> str:
        return keys.mask(result).encode(errors="replace").decode()  # JSON can bring half a character.

    async def clean_later(result: Awaitable[str]) -> str:
        return clean(await result)

    def run(job: Job) -> str | Awaitable[str]:
        options = TaskOptions.model_validate(job.options)
        model = options.models.get(job.step, settings.model)
        # All checked again: while the work waited, a link or the configuration may have changed.
        if obstacle := settings.why_not(options.kind, model):
            raise TargetError(f"{name} {obstacle}.")
        workspace = Workspace(Path(job.turn.thread))
        cwd = workspace.folder(options.cwd)
        files = workspace.read(cwd, options.files)
        if not settings.url:
            return clean(ask_program(settings, job, options, model, cwd, files))
        texts = {path.relative_to(workspace.root).as_posix(): keys.mask(text) for path, text in files.items()}
        return clean_later(ask_model(settings, job.prompt, model, texts))

    return Target(
        name,
        None if settings.inbox else run,
        cost=settings.cost,
        capacity=settings.capacity,
        timeout=settings.timeout,
        retry_safe=bool(settings.url) and settings.cost == "free",  # It changes nothing, and costs nothing.
    )
