"""Learns from a hierarchical crew's own manager, and changes nothing about it."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Unpack

from cachetools import LRUCache
from crewai import Crew, CrewOutput, Process, Task, hooks
from crewai.agents.agent_builder.base_agent import BaseAgent
from crewai.hooks import LLMCallHookContext, ToolCallHookContext

from whoknows import Team, TeamOptions, UsageError
from whoknows.adapting import Driver, Opened, harmlessly, lock_held_across_forks, resolve, watching_team
from whoknows.delegation import Arguments
from whoknows_crewai.coworkers import member_of, name_of, offered_in, role_of
from whoknows_crewai.managing import Manager
from whoknows_crewai.runs import Run, Runs

_STOCK_TOOLS = ("delegate_work_to_coworker", "ask_question_to_coworker")
_OPEN_TASKS = 1024


def watch(
    crew: Crew,
    *,
    when: Callable[[Task], object] | None = None,
    task: Callable[[Task], str | None] | None = None,
    **options: Unpack[TeamOptions],
) -> Team:
    """Learn whom a crew's own manager gives each task to, and count the calls that `manager` would save.

    Every model request and every output is as it would be without whoknows. If watching fails, that is
    logged and the crew goes on. The crew's copies, as from `kickoff_for_each`, are watched too.

    Args:
        crew: The crew, with its own `manager_llm` or `manager_agent`.
        when: As you would pass it to `manager`, so that the same is learned and counted.
        task: Likewise. No coworker is given its text.
        options: The team's `name`, `store`, `tolerance` and the like, or a ready `team` in shadow mode.

    Returns:
        The team, which learns as each kickoff ends. See its `savings()`.

    Raises:
        UsageError: The crew is not hierarchical or already has whoknows, or an option cannot work.
    """
    if not isinstance(crew, Crew) or crew.process != Process.hierarchical:
        raise UsageError(
            "Pass a Crew with process=Process.hierarchical. Only such a crew has a manager to watch."
        )
    if _watcher_of(crew) or isinstance(crew.manager_agent, Manager):
        raise UsageError(
            "This crew is watched already, or has whoknows's manager, which keeps its own counts."
        )
    driver = Driver(watching_team(map(member_of, crew.agents), **options), when=when, task=task, watch=True)
    # A crew's copies keep its callbacks. Ours is first, since the others may replace the output.
    crew.after_kickoff_callbacks = [_Watcher(driver), *crew.after_kickoff_callbacks]
    # A crew that is restored from a checkpoint is not watched.
    warnings.filterwarnings("ignore", "A _Watcher callback cannot be saved")
    if _note_start not in hooks.get_before_llm_call_hooks():
        hooks.register_before_llm_call_hook(_note_start)
    if _note_delegation not in hooks.get_before_tool_call_hooks():
        hooks.register_before_tool_call_hook(_note_delegation)
    if _note_result not in hooks.get_after_tool_call_hooks():
        hooks.register_after_tool_call_hook(_note_result)
    return driver.team


@dataclass(frozen=True, slots=True)
class _Watched:
    task: Task
    opened: Opened
    run: Run


class _Watcher:
    def __init__(self, driver: Driver) -> None:
        self._driver, self._runs = driver, Runs()
        self._watched: LRUCache[object, _Watched] = LRUCache(_OPEN_TASKS)
        """By task and start time. A kickoff that fails leaves its runs here."""
        self._lock = lock_held_across_forks()

    def start(self, manager: BaseAgent, crew: Crew, task: Task, offered: list[BaseAgent]) -> None:
        """Open the turn at the manager's first call, so that `when` sees what `manager` would have."""
        if self._find(task):
            return
        opened = self._driver.open(self._runs.read_call(self._driver, manager, crew, task, offered))
        with self._lock:
            self._watched[task.id, task.start_time] = _Watched(task, opened, self._runs.start(task))

    def note(self, crew: Crew, task: Task, given: Arguments) -> None:
        if not (watched := self._find(task)):
            return
        watched.run.has_delegated = True
        members = {role_of(agent): name_of(agent) for agent in crew.agents}
        if role := resolve(given.coworker or "", members):
            watched.run.note(members[role], given)

    def note_result(self, task: Task, result: str) -> None:
        if watched := self._find(task):
            watched.run.result = result

    def __call__(self, output: CrewOutput) -> CrewOutput:
        """Learn from a kickoff that has ended."""
        with harmlessly():
            for done in output.tasks_output:
                with self._lock:
                    keys = [key for key, each in self._watched.items() if each.task.output is done]
                    runs = [self._watched.pop(key) for key in keys]
                if runs:  # Any before the last are from kickoffs that failed.
                    latest = runs[-1]
                    latest.opened.learn(latest.run.pick(done.raw))
        return output

    def _find(self, task: Task) -> _Watched | None:
        with self._lock:
            return self._watched.get((task.id, task.start_time))


def _watcher_of(crew: Crew) -> _Watcher | None:
    return next((each for each in crew.after_kickoff_callbacks if isinstance(each, _Watcher)), None)


def _watcher_for(call: LLMCallHookContext | ToolCallHookContext) -> _Watcher | None:
    """Hooks are global. Only the calls of a watched crew's manager count."""
    manager = call.crew.manager_agent if call.crew else None
    is_managers = manager and getattr(call.agent, "key", None) == manager.key
    return _watcher_of(call.crew) if call.crew and is_managers else None


def _note_start(call: LLMCallHookContext) -> None:
    with harmlessly():
        if (watcher := _watcher_for(call)) and call.task:
            offered = offered_in(getattr(call.executor, "original_tools", ()), call.crew)
            watcher.start(call.agent, call.crew, call.task, offered)


def _note_delegation(call: ToolCallHookContext) -> None:
    with harmlessly():
        if _is_stock(call) and (watcher := _watcher_for(call)) and call.crew and call.task:
            # The tool that asks a question has that in place of a task.
            given = {"task": call.tool_input.get("question", ""), **call.tool_input}
            watcher.note(call.crew, call.task, Arguments.model_validate(given))


def _note_result(call: ToolCallHookContext) -> None:
    with harmlessly():
        if _is_stock(call) and (watcher := _watcher_for(call)) and call.task:
            watcher.note_result(call.task, call.tool_result or "")


def _is_stock(call: ToolCallHookContext) -> bool:
    return call.tool_name.casefold().replace(" ", "_") in _STOCK_TOOLS
