"""Turns settings into targets of the queue, and says whether they can work now."""

from collections.abc import Awaitable
from dataclasses import dataclass
from pathlib import Path

from whoknows import WhoknowsError
from whoknows.queue import Job, Target
from whoknows_targets.brief import Brief
from whoknows_targets.errors import TargetError
from whoknows_targets.keys import Keys
from whoknows_targets.process import locate
from whoknows_targets.program import ask_program, program_of
from whoknows_targets.settings import Settings
from whoknows_targets.workspace import Workspace


@dataclass(frozen=True, slots=True)
class Presence:
    models: list[str]
    problem: str | None = None
    """Why the target cannot work now."""


async def find(settings: Settings) -> Presence:
    try:
        if settings.url:
            from whoknows_targets.chat import list_models  # Importing openai takes about half a second.

            offered = await list_models(settings)
            return Presence(settings.named_models or offered)
        if not settings.inbox:
            locate(program_of(settings))
    except WhoknowsError as error:
        return Presence(settings.named_models, str(error))
    return Presence(settings.named_models)


def as_target(name: str, settings: Settings, keys: Keys) -> Target:
    """A target whose jobs have a workspace's path as their thread, and a `Brief` as their options."""

    def clean(result: str) -> str:
        return keys.mask(result).encode(errors="replace").decode()  # JSON can bring half a character.

    async def clean_later(result: Awaitable[str]) -> str:
        return clean(await result)

    def run(job: Job) -> str | Awaitable[str]:
        brief = Brief.model_validate(job.options)
        model = brief.models.get(job.step, settings.model)
        # All checked again: while the work waited, a link or the configuration may have changed.
        if objection := settings.objection(brief.kind, model):
            raise TargetError(f"{name} {objection}.")
        workspace = Workspace(Path(job.turn.thread))
        cwd = workspace.folder(brief.cwd)
        files = workspace.read(cwd, brief.files)
        if not settings.url:
            return clean(ask_program(settings, job, brief, model, cwd, files))
        from whoknows_targets.chat import ask_model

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
