"""Each run of a manager's task as a routing call, read alike for `manager` and for `watch`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any
from uuid import UUID

from cachetools import LRUCache
from crewai import Crew, Task
from crewai.agents.agent_builder.base_agent import BaseAgent
from crewai.utilities.i18n import get_i18n
from crewai.utilities.llm_utils import create_llm

from whoknows import Reply
from whoknows.adapting import FINISH, Call, Driver, Pick, lock_held_across_forks, tools_done
from whoknows.delegation import Arguments
from whoknows_crewai.coworkers import name_of, turn_of

_TASKS = 4096


@dataclass(slots=True)
class Run:
    """What has been delegated on one run of a task."""

    members: set[str] = field(default_factory=set)
    """Those who did any of its work."""
    texts: list[str] = field(default_factory=list)
    """The task and context that each was given."""
    result: str = ""
    """What the last of them replied."""
    has_delegated: bool = False
    """Whether the manager tried to, even if nobody did the work."""
    left_choice_open: bool = False
    """Whether it had whoknows choose a coworker. whoknows must not learn from itself."""

    def note(self, member: str, given: Arguments) -> None:
        self.members.add(member)
        self.texts.append(f"{given.task}\n{given.context or ''}")

    def pick(self, answer: str) -> Pick:
        """An assignment can stand in only for a manager that passes on one coworker's result."""
        if self.left_choice_open or (self.has_delegated and not self.members):
            return Pick(None)
        if len(self.members) != 1:
            return Pick(FINISH, stands=True)
        [member] = self.members
        return Pick(member, task="\n".join(self.texts), stands=True, retold=(answer, self.result))


class Runs:
    """The latest run of each task. Safe between threads."""

    def __init__(self) -> None:
        self._runs: LRUCache[UUID, Run] = LRUCache(_TASKS)
        self._lock = lock_held_across_forks()

    def start(self, task: Task) -> Run:
        with self._lock:
            run = self._runs[task.id] = Run()
        return run

    def read_call(
        self, driver: Driver, manager: BaseAgent, crew: Crew, task: Task, offered: list[BaseAgent]
    ) -> Call:
        """The call in which `manager` would delegate `task`. FINISH stands for all that only it can do."""
        turn = turn_of(manager, crew, task)
        among = [name_of(agent) for agent in offered]
        request = {"id": turn.run_id, "role": "user", "content": task.description}
        earlier = [{"role": "assistant", "content": task.prompt_context}] if task.prompt_context else []
        return Call(
            messages=[request],
            history=[*earlier, request],
            conversation=turn.thread,
            candidates=among,
            can_finish=True,
            whole=True,
            selector=selector_for(manager.llm),
            state=task,
            prompt="" if driver.ignores_system else _own_persona(manager),
            model=getattr(manager.llm, "model", ""),
            done=self._done_before(crew, task),
            needs_model=[FINISH],
            takes_task=among,
        )

    def _done_before(self, crew: Crew, task: Task) -> frozenset[str]:
        """A manager's tools are its coworkers."""
        results = list(self._earlier_results(crew, task))
        chat = [{"role": "tool", "tool": member, "content": result} for member, result in results]
        return tools_done(chat, members=[member for member, _ in results])

    def _earlier_results(self, crew: Crew, task: Task) -> Iterator[tuple[str, str]]:
        """The results in the task's context, each after who gave it."""
        before = takewhile(lambda each: each is not task, crew.tasks)
        for earlier in task.context if isinstance(task.context, list) else before:
            result = earlier.output.raw if earlier.output else ""
            with self._lock:
                run = self._runs.get(earlier.id)
            if earlier.output and result and result in (task.prompt_context or ""):
                # A task that this manager did not run, such as another crew's, names its own agent.
                yield from ((member, result) for member in (run.members if run else [earlier.output.agent]))


def stock_persona(prompt_file: str | None = None) -> dict[str, str]:
    """The role, goal and backstory that CrewAI gives a manager."""
    prompts = get_i18n(prompt_file)
    return {key: prompts.retrieve("hierarchical_manager_agent", key) for key in ("role", "goal", "backstory")}


def selector_for(model: Any) -> Callable[[str], Reply]:
    """`model` is an `LLM`, or whatever else CrewAI takes for one."""

    def select(prompt: str) -> Reply:
        llm: Any = create_llm(model)
        before = llm.get_token_usage_summary()
        text = str(llm.call([{"role": "user", "content": prompt}]))
        after = llm.get_token_usage_summary()
        # CrewAI gives only running totals. If another call ended meanwhile, this one's share is unknown.
        if after.successful_requests != before.successful_requests + 1:
            return Reply(text)
        return Reply(
            text,
            after.prompt_tokens - before.prompt_tokens,
            after.completion_tokens - before.completion_tokens,
        )

    return select


def _own_persona(manager: BaseAgent) -> str:
    """Those of its role, goal and backstory that are not CrewAI's."""
    own = (getattr(manager, key) for key, stock in stock_persona().items() if getattr(manager, key) != stock)
    return "\n".join(own)
