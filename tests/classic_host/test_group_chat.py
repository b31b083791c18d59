"""Real group chats and their real OpenAI client, with a scripted model."""

import asyncio
import re
import threading
from types import SimpleNamespace

import pytest
from autogen import AssistantAgent, GroupChat, GroupChatManager, UserProxyAgent, register_function
from autogen.agentchat.contrib.capabilities.transform_messages import TransformMessages
from typer.testing import CliRunner

from chat import tally, warm
from model_server import REFUSAL, tool_calls
from whoknows import Team, UsageError, WhoknowsError, hookimpl
from whoknows_autogen_classic import decision_id, speaker_selection_method
from whoknows_cli import app

DESCRIPTIONS = {"ledger": "Invoices and refunds", "forge": "Python and SQL", "quill": "Blog posts"}


def proxy(name, **options):
    return UserProxyAgent(name, **{"human_input_mode": "NEVER", "code_execution_config": False} | options)


class Stage:
    def __init__(self, server):
        self.server, self.replies = server, {}
        server.script = lambda request: self.replies.get(request["model"], lambda _: "Done.")(request)
        self.agents = [
            AssistantAgent(name, description=text, llm_config=self.llm(name))
            for name, text in DESCRIPTIONS.items()
        ]
        self.ledger, self.forge, self.quill = self.agents

    def llm(self, model):
        return {
            "config_list": [{"model": model, "base_url": self.server.url, "api_key": "-", "price": [0, 0]}]
        }

    def select(self, *picks, **options):
        """A selector that gives these replies, and then the last of them for ever."""
        self.replies["boss"] = lambda _: picks[min(len(self.server.calls_to("boss")), len(picks)) - 1]
        return speaker_selection_method(self.agents, **{"llm_config": self.llm("boss")} | options)

    def manager(self, method, turns, **rules):
        self.chat = GroupChat(self.agents, max_round=turns + 1, speaker_selection_method=method, **rules)
        return GroupChatManager(self.chat, llm_config=self.llm("boss"), silent=True)

    def run(self, method, turns, request="Refund invoice 7", opener=None, **rules):
        (opener or proxy("user")).initiate_chat(
            self.manager(method, turns, **rules), message=request, silent=True
        )
        return self.speakers()

    def speakers(self):
        return [message["name"] for message in self.chat.messages[1:]]

    def prompts(self):
        return [request["messages"][-1]["content"] for request in self.server.calls_to("boss")]

    def add_runner(self):
        def query(sql: str) -> str:
            return "3 rows"

        self.agents.append(runner := proxy("runner"))
        register_function(query, caller=self.forge, executor=runner, description="Run SQL")
        self.replies["forge"] = lambda _: tool_calls(("query", {"sql": "SELECT 1"}))
        return runner


@pytest.fixture
def stage(model_server):
    return Stage(model_server)


def allowed(transitions):
    return {"allowed_or_disallowed_speaker_transitions": transitions, "speaker_transitions_type": "allowed"}


def test_transitions_bind_the_selector(stage):
    rules = allowed({stage.ledger: [stage.forge, stage.quill], stage.quill: [stage.forge]})
    assert stage.run(stage.select("ledger", "ledger", "quill"), 3, **rules) == ["ledger", "quill", "forge"]
    assert len(stage.prompts()) == 3
    assert "- ledger" not in stage.prompts()[1]


def test_a_ban_on_repeats_binds_the_selector(stage):
    first, second = stage.run(stage.select("ledger", "ledger", "quill"), 2, allow_repeat_speaker=False)
    assert (first, second) == ("ledger", "quill")


@pytest.mark.skipif(not hasattr(GroupChat, "_apply_eligibility_policies"), reason="an older release")
def test_eligibility_policies_bind_the_selector(stage):
    class OnlyQuill:
        def is_eligible(self, agent, context):
            return agent.name == "quill" and context.last_speaker == "user"

    with pytest.warns(RuntimeWarning, match="OnlyQuill lets nobody follow quill"):
        assert stage.run(stage.select("ledger"), 3, eligibility_policies=[OnlyQuill()]) == ["quill"]


def test_a_tool_call_goes_to_its_executor_unasked(stage):
    stage.add_runner()
    assert stage.run(stage.select("forge", "quill", can_finish=True), 3) == ["forge", "runner", "quill"]
    assert len(stage.prompts()) == 2
    assert "[forge] (calls query)\n[runner's tool] 3 rows" in stage.prompts()[1]


def test_a_call_to_an_unknown_tool_gets_an_executors_error(stage):
    stage.add_runner()
    stage.replies["forge"] = lambda _: tool_calls(("qeury", {}))
    assert stage.run(stage.select("forge"), 2) == ["forge", "runner"]
    assert "not found" in stage.chat.messages[-1]["content"]


@pytest.mark.parametrize("listed", [True, False])
async def test_a_dead_end_is_reported_and_ends_the_chat(stage, listed):
    rules = allowed({stage.forge: [stage.ledger]} | ({stage.ledger: []} if listed else {}))
    with pytest.warns(RuntimeWarning, match="transitions lead nowhere from ledger"):
        await proxy("user").a_initiate_chat(
            stage.manager(stage.select("ledger"), 5, **rules), message="Refund"
        )
    assert stage.speakers() == ["ledger"]


def test_an_executor_out_of_reach_is_a_dead_end(stage):
    stage.add_runner()
    with pytest.warns(RuntimeWarning, match="nobody who may follow forge executes query"):
        assert stage.run(stage.select("forge"), 5, **allowed({stage.forge: [stage.quill]})) == ["forge"]


def test_a_chat_can_finish_but_not_before_an_answer(stage):
    assert stage.run(stage.select("FINISH", "ledger", "FINISH", can_finish=True), 9) == ["ledger"]


def test_a_chat_that_can_finish_stops_without_progress(stage):
    with pytest.warns(RuntimeWarning, match="said nothing new"):
        assert len(stage.run(stage.select("ledger", can_finish=True), 20)) < 6


def test_a_persons_words_are_the_users_and_their_proxys_output_is_not(stage):
    stage.agents.append(person := proxy("person", human_input_mode="ALWAYS"))
    typed = iter(["exitcode: 1 (execution failed)", "Now a blog post"])
    person.get_human_input = lambda *_, **__: next(typed)
    roles = []

    class Reader:
        @hookimpl
        def whoknows_bid(self, turn):
            roles.append([message.role for message in turn.messages])

    stage.run(stage.select("ledger", "person", "person", "quill", plugins=[Reader()]), 4, opener=person)
    assert roles[-1] == ["user", "member", "tool", "user"]


def test_a_proxys_automatic_reply_is_no_new_request(stage):
    stage.agents.append(proxy("runner", default_auto_reply="Continue."))
    select = stage.select(*["ledger", "runner"] * 10, can_finish=True)
    with pytest.warns(RuntimeWarning, match="said nothing new"):
        assert len(stage.run(select, 20)) < 8


def test_the_chats_own_model_teaches_the_team(stage):
    method = stage.select("ledger", llm_config=None)
    stage.run(method, 1)
    assert "role play game" in stage.server.calls_to("boss")[0]["messages"][0]["content"]
    assert tally(method.team, "ledger") == "1 pick"


def test_the_chats_own_model_obeys_a_veto_and_can_finish(stage):
    class NoLedger:
        @hookimpl
        def whoknows_veto(self, member):
            return member == "ledger"

    method = stage.select(
        "ledger", "quill", "FINISH", REFUSAL, llm_config=None, can_finish=True, plugins=[NoLedger()]
    )
    assert stage.run(method, 5, opener=proxy("Travel Desk")) == ["quill"]
    names = {
        each.get("name", "-") for request in stage.server.calls_to("boss") for each in request["messages"]
    }
    assert names == {"-", "Travel_Desk", "quill"}
    assert stage.run(method, 1, "I love this weather") == ["forge"]  # The model names nobody.


def test_when_the_model_names_nobody_the_chat_goes_on_as_stock_and_nothing_is_learned(stage):
    method = stage.select(REFUSAL)
    stock, calls = stage.run("auto", 2), len(stage.prompts())
    manager = stage.manager(method, 2)
    proxy("user").initiate_chat(manager, message="Refund invoice 7", silent=True)
    assert (stage.speakers(), len(stage.prompts())) == (stock, 2 * calls)
    assert not any("pick" in line for line in method.team.lines())
    assert (method.team.savings().asked, decision_id(manager)) == (2, None)


def test_each_message_has_the_id_of_its_decision_also_when_a_manager_is_used_again(stage):
    class Listener:
        @hookimpl
        def whoknows_decided(self, decision):
            made.append(decision.id)

    made = []
    manager = stage.manager(stage.select("ledger", "quill", plugins=[Listener()]), 2)
    for _ in range(2):
        proxy("user").initiate_chat(manager, message="Refund invoice 7", silent=True)
        assert [decision_id(manager, index) for index in range(3)] == [None, *made[-2:]]
    assert not any(each in str(stage.server.requests) for each in made)


def test_a_chat_is_forgotten_by_the_id_of_its_last_decision(stage):
    method = stage.select("ledger", "quill", "forge", "quill")
    manager = stage.manager(method, 2)
    for request in ("Fix bug 3", "Refund invoice 7"):
        proxy("user").initiate_chat(manager, message=request, silent=True)
    assert method.team.savings().turns == 4
    assert CliRunner().invoke(app, ["forget", "--decision", decision_id(manager)]).exit_code == 0
    assert method.team.savings().turns == 2


def test_a_prompt_that_a_subclass_writes_is_the_chats_own(stage):
    class Strict(GroupChat):
        def select_speaker_msg(self, agents=None):
            return "Refunds go to quill."

    method = stage.select("quill")
    warm(method.team)
    chat = Strict(stage.agents, max_round=2, speaker_selection_method=method)
    proxy("user").initiate_chat(
        GroupChatManager(chat, llm_config=False), message="Refund my order", silent=True
    )
    assert stage.server.calls_to("boss")[0]["messages"][0]["content"] == "Refunds go to quill."


async def test_a_change_in_autogen_fails_by_name(stage, monkeypatch):
    monkeypatch.delattr(GroupChat, "_auto_select_speaker")
    with pytest.raises(WhoknowsError, match="GroupChat has no _auto_select_speaker"):
        stage.run(stage.select("ledger"), 1)


@pytest.mark.parametrize("model", ["llm_config", "selector"])
def test_the_chats_own_template_and_transforms_count(stage, model):
    class Redact:
        def apply_transform(self, messages):
            return [each | {"content": re.sub(r"\d", "#", each["content"])} for each in messages]

        def get_logs(self, before, after):
            return "", False

    shown = []
    team = Team(DESCRIPTIONS, selector=lambda prompt: shown.append(prompt) or "quill")
    method = (
        stage.select("quill") if model == "llm_config" else speaker_selection_method(stage.agents, team=team)
    )
    rules = {
        "select_speaker_message_template": "Refunds go to quill. {roles}",
        "select_speaker_transform_messages": TransformMessages(transforms=[Redact()]),
    }
    assert stage.run(method, 1, "Refund card 4711", **rules) == ["quill"]
    sent = str([shown, [request["messages"] for request in stage.server.calls_to("boss")]])
    assert ("Refunds go to quill" in sent, "card ####" in sent, "4711" in sent) == (True, True, False)


class LocalModel:
    """A custom client class, with no more than AutoGen's protocol asks for."""

    def __init__(self, config):
        pass

    def create(self, params):
        message = SimpleNamespace(content="quill", function_call=None)
        return SimpleNamespace(choices=[SimpleNamespace(message=message)], model="local")

    def message_retrieval(self, response):
        return [choice.message.content for choice in response.choices]

    def cost(self, response):
        return 0

    @staticmethod
    def get_usage(response):
        return {}


@pytest.mark.parametrize("passed", [True, False])
def test_a_custom_client_class_is_heard(stage, passed):
    config = {"config_list": [{"model": "local", "model_client_cls": "LocalModel"}]}
    rules = {"select_speaker_auto_model_client_cls": LocalModel, "select_speaker_auto_llm_config": config}
    method = speaker_selection_method(stage.agents, llm_config=config if passed else None)
    assert stage.run(method, 1, **rules) == ["quill"]


def test_a_model_that_only_streams_is_heard(stage):
    config = stage.llm("boss")
    config["config_list"][0]["stream"] = True
    stage.replies["boss"] = lambda request: "quill" if request.get("stream") else 400
    assert stage.run(speaker_selection_method(stage.agents, llm_config=config), 1) == ["quill"]


async def test_an_async_chat_waits_for_the_model_without_holding_the_loop(stage):
    def pick(request):
        loop.call_soon_threadsafe((ran := threading.Event()).set)
        return picks.pop(0) if ran.wait(10) else 400

    loop, picks = asyncio.get_running_loop(), ["quill", "FINISH"]
    method = stage.select(can_finish=True)
    stage.replies["boss"] = pick
    await proxy("user").a_initiate_chat(stage.manager(method, 5), message="Refund invoice 7", silent=True)
    assert (stage.speakers(), picks) == (["quill"], [])


def test_with_no_model_the_best_bid_speaks(stage):
    assert stage.run(speaker_selection_method(stage.agents, use_model=False), 1) == ["ledger"]
    assert not stage.prompts()


def test_misuse_is_named(stage):
    chat = GroupChat(stage.agents, speaker_selection_method=speaker_selection_method(stage.agents))
    with pytest.raises(UsageError, match="Give an llm_config"):
        proxy("user").initiate_chat(GroupChatManager(chat, llm_config=False), message="Hello", silent=True)
    with pytest.raises(UsageError, match="use_model=False"):
        stage.select("ledger", use_model=False)
    for wrong in (stage.ledger, ["ledger"]):
        with pytest.raises(UsageError, match="classic AutoGen agents"):
            speaker_selection_method(wrong)
    with pytest.raises(UsageError, match="not a model's name"):
        speaker_selection_method(stage.agents, llm_config="gpt-4o")
