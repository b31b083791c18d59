"""Real workflows and their real OpenAI client, with a scripted model."""

import inspect
import re

import pytest
from agent_framework import Agent, AgentExecutor, Content, InMemoryCheckpointStorage, Message
from agent_framework.openai import OpenAIChatCompletionClient
from agent_framework.orchestrations import GroupChatBuilder

from chat import warm
from model_server import tool_calls
from whoknows import UsageError, WhoknowsError, hookimpl
from whoknows_agent_framework import selection_func

DESCRIPTIONS = {"ledger": "Invoices and refunds", "forge": "Python and SQL", "quill": "Blog posts"}
HAS_INTERMEDIATE_OUTPUTS = "intermediate_output_from" in inspect.signature(GroupChatBuilder).parameters


class Stage:
    def __init__(self, server):
        self.server, self.picks = server, []
        server.script = lambda request: self.pick() if request["model"] == "boss" else "Done."
        self.agents = [
            Agent(self.client(name), name=name, description=text) for name, text in DESCRIPTIONS.items()
        ]

    def client(self, model):
        return OpenAIChatCompletionClient(model=model, base_url=self.server.url, api_key="-")

    def pick(self):
        return self.picks.pop(0) if len(self.picks) > 1 else self.picks[0]

    def select(self, *picks, **options):
        self.picks = list(picks)
        return selection_func(self.agents, client=self.client("boss"), **options)

    def workflow(self, select, **options):
        return GroupChatBuilder(**{"participants": self.agents, "selection_func": select} | options).build()

    def calls(self):
        return [request["model"] for request in self.server.requests]


@pytest.fixture
def stage(model_server):
    return Stage(model_server)


async def test_the_selector_is_shown_who_said_what(stage):
    await stage.workflow(stage.select("ledger", "quill"), max_rounds=2).run("Refund invoice 7")
    assert stage.calls() == ["boss", "ledger", "boss", "quill"]
    prompt = stage.server.calls_to("boss")[1]["messages"][0]["content"]
    assert "- forge: Python and SQL" in prompt
    assert "[user] Refund invoice 7\n[ledger] Done." in prompt


@pytest.mark.parametrize("stream", [False, True])
async def test_finishing_and_selecting_share_one_question(stage, stream):
    select = stage.select("ledger", "quill", "FINISH")
    workflow = stage.workflow(select, termination_condition=select.finished)
    run = workflow.run("Refund invoice 7, then write a blog post", stream=stream)
    await (run.get_final_response() if stream else run)
    assert stage.calls() == ["boss", "ledger", "boss", "quill", "boss"]


async def test_a_chat_without_progress_is_finished(stage, caplog):
    select = stage.select("ledger")
    await stage.workflow(select, termination_condition=select.finished).run("Refund invoice 7")
    assert stage.calls().count("ledger") < 6
    assert "said nothing new" in caplog.text


async def test_a_workflow_resumes_from_a_checkpoint(stage):
    storage = InMemoryCheckpointStorage()
    first = stage.workflow(stage.select("ledger", "quill"), max_rounds=2, checkpoint_storage=storage)
    await first.run("Refund invoice 7")
    checkpoints = sorted(
        await storage.list_checkpoints(workflow_name=first.name), key=lambda each: each.timestamp
    )
    before_second_pick = next(each for each in checkpoints if "ledger" in each.messages)
    stage.server.requests.clear()
    second = stage.workflow(stage.select("forge"), max_rounds=2, checkpoint_storage=storage)
    await second.run(checkpoint_id=before_second_pick.checkpoint_id)
    assert stage.calls() == ["boss", "forge"]
    assert "[ledger] Done." in stage.server.requests[0]["messages"][0]["content"]


async def test_only_the_chats_own_participants_are_chosen(stage):
    select = selection_func(stage.agents, use_model=False)
    await stage.workflow(select, participants=stage.agents[1:], max_rounds=1).run("Refund the Python invoice")
    assert stage.calls() == ["forge"]


async def test_a_veto_of_everyone_is_an_error_that_says_so(stage):
    class Closed:
        @hookimpl
        def whoknows_veto(self):
            return "closed today"

    with pytest.raises(WhoknowsError, match="closed today"):
        await stage.workflow(stage.select("ledger", plugins=[Closed()])).run("Refund invoice 7")


@pytest.mark.parametrize("stream", [False, True])
async def test_an_agent_that_is_picked_twice_running_is_sent_some_input(stage, stream):
    run = stage.workflow(stage.select("ledger"), max_rounds=2).run("Refund invoice 7", stream=stream)
    await (run.get_final_response() if stream else run)
    first, second = (request["messages"] for request in stage.server.calls_to("ledger"))
    assert [each["content"] for each in second] == [first[0]["content"], "Done.", "Please continue."]
    assert "continue" not in str(stage.server.calls_to("boss"))


async def test_an_executor_is_a_member_under_its_id(stage):
    stage.agents[:2] = (
        AgentExecutor(stage.agents[0], id="会計"),
        Agent(stage.client("desk"), name="Travel Desk"),
    )
    await stage.workflow(stage.select("会計", "travel desk", "quill"), max_rounds=3).run("Refund my flight")
    assert stage.calls()[1::2] == ["ledger", "desk", "quill"]
    prompt = stage.server.calls_to("boss")[-1]["messages"][0]["content"]
    assert "- 会計: Invoices" in prompt and "[会計] Done.\n[Travel Desk] Done." in prompt


async def test_every_name_on_the_wire_is_legal(stage):
    stage.agents[0] = Agent(stage.client("desk"), name="Travel Desk")
    await stage.workflow(stage.select("Travel Desk", "quill"), max_rounds=2).run("Book a flight")
    names = {each.get("name", "-") for request in stage.server.requests for each in request["messages"]}
    assert len(names) > 1 and all(re.fullmatch(r"[\w-]+", name, re.ASCII) for name in names)


async def test_an_image_or_a_system_message_is_left_to_the_model(stage):
    select = stage.select("quill")
    warm(select.team)
    text, image = "Refund the upgrade", Content.from_data(b"\x89PNG", "image/png")
    for task in (
        text,
        Message("user", [text, image]),
        [Message("system", ["No refunds."]), Message("user", [text])],
    ):
        await stage.workflow(select, max_rounds=1).run(task)
    assert stage.calls() == ["ledger", "boss", "quill", "boss", "quill"]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("works", [False, True])
async def test_a_tool_that_the_orchestrator_hides_is_still_a_condition(stage, stream, works):
    def verify() -> str:
        return str(1 / works)

    class Reader:
        @hookimpl
        def whoknows_decided(self, turn):
            done.append(turn.conditions.done)

    def model(request):
        is_first = request["model"] == "ledger" and request["messages"][-1]["role"] != "tool"
        return tool_calls(("verify", {})) if is_first else answer(request)

    stage.agents[0] = Agent(stage.client("ledger"), name="ledger", tools=[verify])
    answer, stage.server.script, done = stage.server.script, model, []
    select = stage.select("ledger", "quill", plugins=[Reader()])
    run = stage.workflow(select, max_rounds=2).run("Refund invoice 7", stream=stream)
    await (run.get_final_response() if stream else run)
    assert done == [set(), {"verify"} if works else set()]
    assert "whoknows" not in str(stage.server.requests)


@pytest.mark.skipif(not HAS_INTERMEDIATE_OUTPUTS, reason="an older release")
async def test_each_streamed_update_carries_the_id_of_its_decision(stage):
    workflow = stage.workflow(
        stage.select("ledger", "quill"), max_rounds=2, intermediate_output_from=stage.agents
    )
    ids = {
        (event.executor_id, event.data.additional_properties["whoknows_decision"])
        async for event in workflow.run("Refund invoice 7", stream=True)
        if event.type == "intermediate"
    }
    assert sorted(name for name, _ in ids) == ["ledger", "quill"]
    assert len({each for _, each in ids}) == 2


def test_tools_are_cues(stage):
    def refund(invoice: int) -> str:
        return "Refunded."

    select = selection_func([Agent(stage.client("ledger"), name="ledger", tools=[refund])], use_model=False)
    assert select.team.members[0].tools == ("refund",)


async def test_misuse_is_named(stage):
    with pytest.raises(UsageError, match="must be a chat client"):
        selection_func(stage.agents, client="gpt-4o")
    with pytest.raises(UsageError, match="got one Agent"):
        selection_func(stage.agents[0], use_model=False)
    select = stage.select("ledger")
    with pytest.raises(UsageError, match=r"pass `select\.finished`"):
        await stage.workflow(select, termination_condition=select).run("Refund invoice 7")
    with pytest.raises(UsageError, match="`client`"):
        selection_func(stage.agents)
    with pytest.raises(UsageError, match="with a name"):
        selection_func([Agent(stage.client("ledger"))], use_model=False)
