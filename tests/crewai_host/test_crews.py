"""The delegation tool and the manager, in real crews."""

import asyncio
import gc
import inspect
import json
import re
import threading
from functools import partial
from importlib.resources import files

import openai
import pytest
from crewai import Agent, Crew, Process, Task, hooks
from pydantic import BaseModel

from chat import NOTHING, tally
from crewai_host.stage import JOBS, ROLES, delegates, needs_tool_calls, task_of
from model_server import FAILURES
from whoknows import Team, UsageError, WhoknowsError, hookimpl
from whoknows.mechanisms import Lines
from whoknows.queue import Queue
from whoknows_crewai import decision_id, delegation_tool, manager, watch

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:crewai.*")
either_process = pytest.mark.parametrize("process", [Process.sequential, Process.hierarchical])


@either_process
@pytest.mark.parametrize(
    "kickoff",
    [
        "kickoff",
        "kickoff_async",
        "akickoff",
        "kickoff_for_each",
        "kickoff_for_each_async",
        "akickoff_for_each",
    ],
)
def test_two_parallel_delegations_to_one_coworker_both_complete(stage, process, kickoff):
    crew = stage.crew(process, [stage.agent("ledger")], delegates(("ledger", "a"), ("Ledger", "b")))
    inputs = [{"n": 1}, {"n": 2}] if "each" in kickoff else None
    outputs = getattr(crew, kickoff)(inputs)
    if inspect.isawaitable(outputs):
        outputs = asyncio.run(outputs)
    outputs = outputs if inputs else [outputs]
    assert [output.raw for output in outputs] == ["ledger did a | ledger did b"] * len(outputs)
    assert [task.state for task in Queue().tasks()] == ["completed"] * 2 * len(outputs)
    assert stage.calls("ledger") == 2 * len(outputs)


@either_process
def test_a_retried_call_is_a_duplicate_and_a_second_kickoff_is_new_work(stage, process):
    verdicts = [(True, "ok"), (True, "ok"), (False, "Try again")]
    task = {"guardrail": lambda output: verdicts.pop()}
    crew = stage.crew(
        process, [stage.agent("ledger"), stage.agent("forge")], delegates(("ledger", "a")), task
    )
    crew.kickoff()
    assert (stage.calls("boss"), stage.calls("ledger")) == (4, 1)
    crew.kickoff()
    assert stage.calls("ledger") == 2


@either_process
def test_each_copy_of_a_crew_reaches_its_own_coworker_at_the_same_time(stage, process):
    both = threading.Barrier(2, timeout=30)

    def introduce(request):
        both.wait()
        return re.search(r"You are (\w+ expert)", request["messages"][0]["content"])[1]

    def boss(request):
        return delegates((f"{task_of(request)} expert", "a"))(request)

    coworkers = [stage.agent("expert", introduce, role="{topic} expert\n"), stage.agent("forge")]
    crew = stage.crew(process, coworkers, boss, {"description": "{topic}"})
    outputs = asyncio.run(crew.kickoff_for_each_async([{"topic": "tax"}, {"topic": "law"}]))
    assert [output.raw for output in outputs] == ["tax expert", "law expert"]


@either_process
def test_a_dropped_crew_leaves_no_thread_behind(stage, process):
    before = set(threading.enumerate())
    stage.crew(process, [stage.agent("ledger")], delegates(("ledger", "a"))).kickoff()
    started = set(threading.enumerate()) - before
    [upkeep] = [thread for thread in started if thread.name == "whoknows-upkeep"]
    for _ in range(50):
        gc.collect()
        upkeep.join(0.1)
        if not upkeep.is_alive():
            break
    assert not upkeep.is_alive()


@either_process
def test_wrapped_arguments_are_the_same_task_as_the_plain_call(stage, process):
    def wrapped(text):
        return {"description": text, "type": "str"}

    calls = delegates((["ledger"], "a"), ("['Ledger']", wrapped("a")), (wrapped("ledger"), "a"))
    crew = stage.crew(process, [stage.agent("ledger")], calls)
    assert (crew.kickoff().raw, stage.calls("ledger")) == (" | ".join(["ledger did a"] * 3), 1)
    assert (crew.tasks[0].delegations, "ledger" in crew.tasks[0].processed_by_agents) == (3, True)


@needs_tool_calls
def test_an_agent_whose_tool_crewai_replaces_is_warned(stage):
    crew = stage.crew(Process.sequential, [stage.agent("ledger")], lambda request: "Mine.")
    crew.agents[0].allow_delegation = True
    with pytest.warns(RuntimeWarning, match="Set allow_delegation=False"):
        crew.kickoff()


def test_failures_tell_the_model_what_to_do_next(stage):
    coworkers = [stage.agent("ledger", lambda request: 400), stage.agent("forge")]
    calls = delegates(("ledger", "a"), (None, "b"), ("boss", "c"))
    failed, unsure, own = stage.crew(Process.sequential, coworkers, calls).kickoff().raw.split(" | ")
    assert "Ask another coworker (forge)" in failed
    assert "exactly one of: ledger, forge" in unsure
    assert "(code: self)" in own


def test_two_members_that_delegate_to_each_other_do_not_hang_or_loop(stage):
    both = threading.Barrier(2, timeout=30)

    def asks(other):
        def reply(request):
            if task_of(request) == "own" and request["messages"][-1]["role"] != "tool":
                both.wait()
            return delegates((other, "help"))(request)

        return reply

    agents = [stage.agent("ledger", asks("quill")), stage.agent("quill", asks("ledger"))]
    tool = delegation_tool(agents)
    for agent in agents:
        agent.tools.append(tool)
    tasks = [
        Task(description="own", expected_output="-", agent=agent, async_execution=True) for agent in agents
    ]
    last = Task(description="end", expected_output="-", agent=stage.agent("forge"))
    Crew(agents=[*agents, last.agent], tasks=[*tasks, last]).kickoff()
    assert all("(code: too_deep)" in task.output.raw for task in tasks)
    assert len(tool.delegator.queue.tasks()) == 2


@needs_tool_calls
def test_the_manager_keeps_our_tool_for_a_task_that_names_its_agent(stage):
    ledger, forge = stage.agent("ledger"), stage.agent("forge")
    calls = delegates(("ledger", "a"), ("ledger", "b"))
    crew = stage.crew(Process.hierarchical, [ledger, forge], calls, {"agent": ledger})
    assert crew.kickoff().raw == "ledger did a | ledger did b"
    [tool] = stage.server.calls_to("boss")[0]["tools"]
    assert ("ledger" in tool["function"]["description"], "forge" in str(tool)) == (True, False)


@pytest.fixture
def team():
    """Tolerant of doubt, so that it is sure after a few picks."""
    with Team(ROLES, tolerance=0.3) as team:
        yield team


@pytest.fixture
def sure_crew(stage, team):
    """Makes a crew whose one task the directory would give to ledger."""
    for number in range(15):
        for name, job in JOBS.items():
            team.teach([{"role": "user", "content": job.format(number)}], name)

    def make(ledger=None, boss=None, task=None, **options):
        coworkers = [stage.agent("ledger", ledger), stage.agent("forge")]
        task = {"description": "Refund invoice 77", **(task or {})}
        return stage.crew(Process.hierarchical, coworkers, boss, task, team=team, **options)

    return make


def test_the_managers_pick_is_learned_for_the_tasks_own_words(stage, team):
    calls, request = delegates(("forge", "See to it")), [{"role": "user", "content": "Refund invoice 7"}]
    task = {"description": request[0]["content"]}
    assert team.route(request).member == "ledger"
    crew = stage.crew(Process.hierarchical, [*map(stage.agent, ROLES)], calls, task, team=team, assign=False)
    for _ in range(3):
        crew.kickoff()
    assert team.route(request).member == "forge"


@pytest.mark.parametrize(
    "task",
    [
        "Refund invoice 77 and refund invoice 78, then fix Python bug 3",
        "Refund invoice 77. Also fix the bug.",
    ],
)
def test_a_task_with_parts_for_two_coworkers_is_never_assigned_for_sure(stage, sure_crew, task):
    crew = sure_crew(boss=delegates(("ledger", "a"), ("forge", "b")), task={"description": task})
    assert (crew.kickoff().raw, len(stage.questions)) == ("ledger did a | forge did b", 1)


def test_the_managers_model_warms_the_team_up(stage):
    stage.pick = lambda prompt: "ledger"
    crew = stage.crew(Process.hierarchical, [*map(stage.agent, ROLES)], None, warm_up=True)
    answer = stage.server.script
    stage.server.script = lambda request: (
        '["An example"]' if "A router sends" in str(request) else answer(request)
    )
    assert crew.kickoff().raw == "ledger did Settle the accounts"
    prompts = [request["messages"][0]["content"] for request in stage.server.calls_to("boss")]
    assert len(prompts) == 3 and not any("FINISH" in prompt for prompt in prompts)


def test_assigning_can_be_turned_off(sure_crew):
    assert sure_crew(boss=lambda request: "Mine.", assign=False).kickoff().raw == "Mine."


def test_an_assigned_task_keeps_its_output_format(stage, sure_crew):
    class Refund(BaseModel):
        cents: int

    output = sure_crew(ledger=lambda request: '{"cents": 7}', task={"output_pydantic": Refund}).kickoff()
    assert (output.pydantic, stage.calls("boss")) == (Refund(cents=7), 0)
    assert "cents" in str(stage.server.calls_to("ledger")[0])


def test_an_assigned_task_records_its_coworker_as_in_stock(stage, sure_crew):
    task = Task(description="Refund invoice 77", expected_output="A line")
    boss = stage.llm("boss", delegates(("ledger", "a")))
    Crew(
        agents=[*map(stage.agent, ROLES)], tasks=[task], process=Process.hierarchical, manager_llm=boss
    ).kickoff()
    (crew := sure_crew()).kickoff()
    ours = crew.tasks[0]
    assert (ours.delegations, ours.processed_by_agents) == (task.delegations, task.processed_by_agents)
    assert (ours.delegations, "ledger" in ours.processed_by_agents) == (1, True)


@pytest.mark.parametrize("reply", ["That is outside my area.", "!defer"])
def test_an_assigned_task_that_is_declined_goes_to_the_manager(stage, sure_crew, reply):
    crew = sure_crew(ledger=lambda request: reply, boss=lambda request: "Nobody can.")
    assert (crew.kickoff().raw, stage.calls("ledger")) == ("Nobody can.", 1)


@pytest.mark.parametrize("failure", ["401", "filtered", "refusal"])  # On a 429 CrewAI waits for seconds.
def test_when_the_model_fails_the_kickoff_ends_as_in_stock_and_no_coworker_runs(stage, failure):
    stage.pick = fail = lambda _: FAILURES[failure]
    agents, outcomes = [*map(stage.agent, ROLES)], []
    for boss in (
        {"manager_llm": stage.llm("boss", fail)},
        {"manager_agent": manager(stage.llm("boss", fail))},
    ):
        tasks = [Task(description="Delete my data", expected_output="-")]
        try:
            outcomes.append(
                Crew(agents=agents, tasks=tasks, process=Process.hierarchical, **boss).kickoff().raw
            )
        except openai.APIStatusError as error:
            outcomes.append(type(error))
    assert outcomes[0] == outcomes[1]
    assert {request["model"] for request in stage.server.requests} == {"boss"}


def test_the_manager_takes_the_teams_options_and_counts_tokens(stage):
    class Tokens:
        @hookimpl
        def whoknows_event(self, name, data):
            if name == "decision":
                tokens.append((data["inputTokens"], data["outputTokens"]))

    stage.pick, tokens = lambda prompt: "forge", []
    options = {"tolerance": 0, "instructions": "Accounts are forge's.", "plugins": [Tokens()]}
    crew = stage.crew(Process.hierarchical, [*map(stage.agent, ROLES)], None, **options)
    assert (crew.kickoff().raw, tokens) == ("forge did Settle the accounts", [(1, 1)])
    assert "Accounts are forge's." in stage.questions[0]
    assert [team.savings().asked for team in crew.manager_agent.teams] == [1]


def test_an_assigned_task_that_is_denied_goes_to_nobody(stage, sure_crew):
    class No:
        @hookimpl
        def whoknows_approve(self):
            return False

    with pytest.raises(WhoknowsError, match="approval_denied"):
        sure_crew(terms={"ledger": {"cost": "metered"}}, plugins=[No()]).kickoff()
    assert stage.server.requests == []


def with_context(task):
    return f"{task.description}\n\n{task.prompt_context}"


def test_an_unsure_task_is_assigned_with_one_short_question(stage):
    stage.pick = lambda prompt: "forge" if "[user] Fix it" in prompt else "ledger"
    coworkers = [stage.agent("ledger", lambda request: "Sums. " * 5000 + "A bug."), stage.agent("forge")]
    crew = stage.crew(Process.hierarchical, coworkers, None, write_task=with_context)
    crew.tasks.append(Task(description="Fix it", expected_output="A patch"))
    assert (crew.kickoff().raw, stage.calls("boss")) == ("forge did Fix it", 0)
    _, question = stage.questions
    assert (len(question) < 3000, "A bug." in question, "A patch" in question) == (True, True, True)
    assert "Sums. " * 5000 in str(stage.server.calls_to("forge"))


@pytest.mark.parametrize("pick", ["FINISH", "ledger and forge", 400])
def test_a_task_for_no_single_coworker_is_the_managers_to_split(stage, pick):
    stage.pick = lambda prompt: pick
    crew = stage.crew(
        Process.hierarchical, [*map(stage.agent, ROLES)], delegates(("ledger", "a"), ("forge", "b"))
    )
    assert crew.kickoff().raw == "ledger did a | forge did b"


def test_in_shadow_the_model_assigns_a_task_that_the_directory_is_sure_of(stage, sure_crew, team):
    stage.pick = lambda prompt: "forge"
    with Team(ROLES, tolerance=0.3, shadow=True) as shadow:
        crew = stage.crew(
            Process.hierarchical,
            [*map(stage.agent, ROLES)],
            None,
            {"description": "Refund invoice 77"},
            team=shadow,
        )
        assert crew.kickoff().raw == "forge did Refund invoice 77"


def test_the_manager_is_told_who_has_already_failed(stage, sure_crew):
    sure_crew(ledger=lambda request: 400, boss=lambda request: "Nobody can.").kickoff()
    assert "ledger was given this task, and did not do it" in str(stage.server.calls_to("boss"))


@pytest.mark.skipif("artifacts" not in Crew.model_fields, reason="an older release")
def test_an_assigned_task_has_the_tools_that_the_crew_adds_and_none_to_delegate(stage):
    stage.pick = lambda prompt: "ledger"
    crew = stage.crew(Process.hierarchical, [stage.agent("ledger", allow_delegation=True)], None)
    crew.artifacts = True
    crew.kickoff()
    [request] = stage.server.calls_to("ledger")
    assert [tool["function"]["name"] for tool in request.get("tools", ())] == ["save_artifact"]


def test_an_assigned_task_does_not_report_the_messages_of_the_one_before(stage, sure_crew, team):
    crew = sure_crew(boss=lambda request: "Mine.", when=lambda task: task.description != "Greet")
    crew.tasks[0].context = []
    crew.tasks.insert(0, Task(description="Greet", expected_output="-"))
    managed, assigned = crew.kickoff().tasks_output
    assert (len(managed.messages) > 2, len(assigned.messages)) == (True, 1)
    assert len({decision_id(managed), decision_id(assigned), None}) == 3
    for output in (managed, assigned):
        team.rate(decision_id(output), 1)


def test_asynchronous_tasks_that_all_need_the_manager_run_side_by_side(stage):
    both = threading.Barrier(2, timeout=30)

    def boss(request):
        if task_of(request) in ("a", "b"):
            both.wait()
        return delegates(("ledger", task_of(request)))(request)

    crew = stage.crew(Process.hierarchical, [stage.agent("ledger")], boss, assign=False)
    crew.manager_agent.max_retry_limit = 0
    crew.tasks[:0] = [Task(description=each, expected_output="-", async_execution=True) for each in "ab"]
    crew.kickoff()
    assert [task.output.raw for task in crew.tasks[:2]] == ["ledger did a", "ledger did b"]
    assert len({decision_id(task.output) for task in crew.tasks} - {None}) == 3
    assert "whoknows_decision" not in str(stage.server.requests)


@pytest.mark.parametrize("way", ["tool", "manager's tool", "assigned"])
def test_a_coworker_alone_is_shown_its_briefing(stage, way):
    stage.pick = lambda prompt: "ledger" if way == "assigned" else "FINISH"
    process = Process.sequential if way == "tool" else Process.hierarchical
    coworkers = [stage.agent("ledger"), stage.agent("forge")]
    crew = stage.crew(process, coworkers, delegates(("ledger", "Refund invoice 7")), plugins=[Lines()])
    assert "Who knows what" not in crew.kickoff().model_dump_json()
    briefed = [request for request in stage.server.requests if "Who knows what" in str(request)]
    assert [request["model"] for request in briefed] == ["ledger"]
    assert "\nforge: " in briefed[0]["messages"][-1]["content"]


@either_process
def test_a_frozen_team_delegates_and_learns_nothing(stage, process):
    coworkers = [stage.agent("ledger")]
    delegation_tool(coworkers, name="desk").delegator.team.close()
    crew = stage.crew(process, coworkers, delegates(("ledger", "a")), name="desk", frozen=True)
    assert crew.kickoff().raw == "ledger did a"
    with Team.reopen("desk") as team:
        assert tally(team, "ledger") == NOTHING


def test_a_manager_with_a_persona_of_its_own_is_asked_as_that_one(stage, sure_crew):
    persona = {"role": "Desk chief", "goal": "Keep the desk safe", "backstory": "Refunds go to forge."}
    crew = sure_crew(boss=delegates(("forge", "a")), **persona)
    assert (crew.kickoff().raw, stage.questions) == ("forge did a", [])
    assert all(text in str(stage.server.calls_to("boss")[0]) for text in persona.values())


@pytest.mark.parametrize("is_watched", [False, True])
@pytest.mark.parametrize("translates", [False, True])
def test_a_task_stays_with_a_manager_whose_persona_changes_the_answer(stage, translates, is_watched):
    def boss(request):
        reply = delegates(("ledger", task_of(request)))(request)
        return "C'est fait." if translates and isinstance(reply, str) else reply

    agents, llm = [*map(stage.agent, ROLES)], stage.llm("boss", boss)
    persona = {"role": "Desk chief", "goal": "Serve", "backstory": "Answers in the language of the desk."}
    make = partial(Agent, allow_delegation=True) if is_watched else partial(manager, name="desk")
    for number in range(25):
        tasks = [Task(description=f"Refund invoice {number}", expected_output="A line")]
        lead = make(llm=llm, **persona)  # Some releases count an agent's `max_iter` over all its crews.
        crew = Crew(agents=agents, tasks=tasks, process=Process.hierarchical, manager_agent=lead)
        if is_watched:
            watch(crew, name="desk")
        assert crew.kickoff().raw == ("C'est fait." if translates else f"ledger did Refund invoice {number}")
    with Team.reopen("desk") as team:
        savings = team.savings()
    assert bool(savings.saved + savings.saved_in_shadow) is not translates


def test_the_persona_in_a_crews_prompt_file_is_the_managers(stage, sure_crew, tmp_path):
    prompts = json.loads(files("crewai").joinpath("translations/en.json").read_text("utf-8"))
    prompts["hierarchical_manager_agent"]["backstory"] = "Refunds go to forge."
    (tmp_path / "prompts.json").write_text(json.dumps(prompts))
    crew = sure_crew(boss=delegates(("forge", "a")))
    crew.prompt_file = str(tmp_path / "prompts.json")
    assert crew.kickoff().raw == "forge did a"
    assert "Refunds go to forge." in str(stage.server.calls_to("boss")[0])


def test_earlier_results_reach_a_coworker_only_through_the_manager_and_are_a_condition(stage):
    class Reader:
        @hookimpl
        def whoknows_decided(self, turn):
            done.append(turn.conditions.done)

    stage.pick, done = lambda prompt: "ledger", []
    verdicts = ["Not verified.", "Verified card 4111 1111 1111 1111."]
    coworkers = [stage.agent("ledger", lambda request: verdicts.pop()), stage.agent("forge")]
    crew = stage.crew(Process.hierarchical, coworkers, delegates(("forge", "a")), plugins=[Reader()])
    crew.tasks.append(Task(description="Fix it", expected_output="-"))
    for _ in range(2):
        assert crew.copy().kickoff().raw == "forge did a"
    assert done == [set(), {"ledger"}, set(), {"ledger (no)"}]
    assert "4111" not in str(stage.server.calls_to("forge"))


def test_a_guardrails_objection_to_an_assigned_task_goes_to_the_manager(stage, sure_crew):
    verdicts = [(True, "ok"), (False, "Name the amount")]
    sure_crew(boss=delegates(("ledger", "a")), task={"guardrail": lambda output: verdicts.pop()}).kickoff()
    assert "Name the amount" in str(stage.server.calls_to("boss")[0])


@pytest.fixture
def tool_hooks():
    yield hooks
    hooks.clear_all_tool_call_hooks()


def test_a_hook_that_blocks_the_managers_call_blocks_an_assignment(stage, sure_crew, tool_hooks):
    tool_hooks.register_before_tool_call_hook(lambda call: call.tool_input["coworker"] != "ledger")
    assert (sure_crew(boss=lambda request: "Nobody may.").kickoff().raw, stage.calls("ledger")) == (
        "Nobody may.",
        0,
    )
    assert "A hook blocked" in str(stage.server.calls_to("boss"))


def test_the_text_that_a_hook_edits_is_the_one_that_is_approved_and_run(stage, sure_crew, tool_hooks):
    class Approver:
        @hookimpl
        def whoknows_approve(self, job):
            shown.append(job.prompt)
            return True

    shown = []
    tool_hooks.register_before_tool_call_hook(lambda call: call.tool_input.update(task="Refund half"))
    tool_hooks.register_after_tool_call_hook(lambda call: call.tool_result.upper())
    crew = sure_crew(terms={"ledger": {"cost": "metered"}}, plugins=[Approver()])
    assert (crew.kickoff().raw, shown) == ("LEDGER DID REFUND HALF", ["Refund half"])
    assert "invoice 77" not in str(stage.server.requests)


def test_a_task_that_the_manager_splits_is_never_counted_as_saved(stage, team):
    calls, task = delegates(("ledger", "a"), ("forge", "b")), {"description": "Close the quarter"}
    crew = stage.crew(Process.hierarchical, [*map(stage.agent, ROLES)], calls, task, team=team)
    crew.kickoff_for_each([{"n": number} for number in range(8)])
    assert (team.savings().saved, stage.calls("ledger")) == (0, 8)
    assert len(stage.questions) <= 2  # Once whoknows knows, it spends no short question on such a task.


def test_a_change_in_crewai_fails_by_name(stage, monkeypatch):
    agent = stage.agent("ledger")
    del agent._original_role
    with pytest.raises(WhoknowsError, match="Agent has no _original_role"):
        delegation_tool([agent])


def test_a_managers_unknown_option_is_named_before_any_kickoff(stage):
    with pytest.raises(UsageError, match="no option 'asign'"):
        manager(stage.llm("boss"), asign=False)
