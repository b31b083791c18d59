"""The queue's hooks."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from whoknows.queue.target import Job

hookspec = pluggy.HookspecMarker("whoknows")


class QueueHooks:
    @hookspec
    def whoknows_approve(self, job: Job) -> bool | None:
        """Allow (True) or deny (False) work for a target that is not free, or leave it to a person (None).

        Every plugin is asked. One denial, error or other answer is a no.
        """

    @hookspec
    def whoknows_dispatch_accepted(self, task_id: str, target: str) -> None:
        """The target has taken the work, and the store says so. Called after both have succeeded."""

    @hookspec
    def whoknows_dispatch_error(self, task_id: str, target: str, error: BaseException) -> None:
        """An attempt failed, before or after it was accepted. `error` may hold the task's text."""
