"""What each producer's own code writes must give the right turns, or be refused with the reason."""

import time
from pathlib import Path

import agent_framework
import autogen
import pytest
from agent_framework import observability
from agent_framework.openai import OpenAIChatCompletionClient
from agent_framework.orchestrations import GroupChatBuilder, SequentialBuilder
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat, SelectorGroupChat
from autogen_ext.models.replay import ReplayChatCompletionClient
from langfuse import Langfuse
from openinference.instrumentation.autogen_agentchat import AutogenAgentChatInstrumentor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from chat import calls, result, says, user
from cli.traffic import REPLY, SPECIALISTS, Traffic, names, read, refusal, replay, saved, turns
from whoknows import Member
from whoknows_cli.logs import Rules, read_members

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

REQUEST = "Refund it, then blog"
CHAT = [(REQUEST, "ledger"), (REPLY, "quill")]


@pytest.fixture
def framework_agent(model_server, tracing, monkeypatch):
    """Makes agents of Agent Framework that record their messages in GenAI spans."""
    monkeypatch.setattr("opentelemetry.trace.get_tracer_provider", lambda: tracing)
    for setting in ("enable_instrumentation", "enable_sensitive_data"):
        monkeypatch.setattr(observability.OBSERVABILITY_SETTINGS, setting, True)

    def make(name, model=None, **options):
        client = OpenAIChatCompletionClient(model=model or name, base_url=model_server.url, api_key="-")
        return agent_framework.Agent(client, name=name, **options)

    next(Traffic(model_server).play([(REQUEST, ["ledger", "quill"])]))
    return make


async def test_a_group_chat_of_agent_framework(framework_agent, tracing):
    agents, route = list(map(framework_agent, SPECIALISTS)), iter(["ledger", "quill"])
    chair = framework_agent("chair", "router")
    await GroupChatBuilder(participants=agents, orchestrator_agent=chair).build().run(REQUEST)
    log = read(saved(*tracing.finished(), indent=4))
    assert (turns(log), names(log), log.remarks.left_out) == (
        [*CHAT, (REPLY, "FINISH")],
        ["ledger", "quill"],
        {},
    )

    tracing.exporter.clear()
    chat = GroupChatBuilder(participants=agents, selection_func=lambda _: next(route), max_rounds=2)
    await chat.build().run(REQUEST)
    assert turns(read(saved(*tracing.finished()))) == CHAT


async def test_spans_of_a_lead_that_asks_a_subagent_and_sums_up(framework_agent, tracing, model_server):
    tools = [framework_agent(name).as_tool(name=f"ask_{name}") for name in SPECIALISTS]
    for text in Traffic(model_server).play([("Refund it", "ledger")]):
        await framework_agent("lead", "router", tools=tools).run(text)
    log = read(saved(*tracing.finished()))
    assert (turns(log), names(log), log.remarks.other_calls) == ([("Refund it", "ledger")], ["ledger"], 1)
    assert [each["content"] for each in log.conversations[0].messages] == ["Refund it", REPLY]


async def test_spans_of_a_fixed_sequence_or_without_text_are_refused(framework_agent, tracing, monkeypatch):
    await SequentialBuilder(participants=list(map(framework_agent, SPECIALISTS))).build().run(REQUEST)
    assert "no router chose among agents" in refusal(saved(*tracing.finished()))
    tracing.exporter.clear()
    monkeypatch.setattr(observability.OBSERVABILITY_SETTINGS, "enable_sensitive_data", False)
    await framework_agent("ledger").run(REQUEST)
    assert "only when told to" in refusal(saved(*tracing.finished()))


def test_agents_that_a_program_reports_to_langfuse(model_server, tracing):
    keys = {"public_key": "agents", "secret_key": "-", "base_url": model_server.url}
    langfuse = Langfuse(**keys, tracer_provider=tracing, span_exporter=InMemorySpanExporter())
    observe, work = langfuse.start_as_current_observation, [("Refund it", "ledger"), ("Blog", "quill")]
    for text, member in work:
        with observe(name="request"):
            for agent, reply in (("triage", member), (member, REPLY)):
                with observe(name=agent, as_type="agent"):
                    said = {"role": "assistant", "content": reply}
                    langfuse.start_observation(
                        name="llm", as_type="generation", input=[user(text)], output=said
                    ).end()
    langfuse.shutdown()
    assert turns(read(saved(*tracing.finished()))) == work


def autogen_agents():
    return [AssistantAgent(name, ReplayChatCompletionClient([REPLY])) for name in SPECIALISTS]


async def test_autogen_as_a_state_a_result_and_openinferences_spans(tracing):
    AutogenAgentChatInstrumentor().instrument(tracer_provider=tracing)
    try:
        chat = SelectorGroupChat(
            autogen_agents(), ReplayChatCompletionClient(["ledger", "quill"]), max_turns=2
        )
        outcome = await chat.run(task=REQUEST)
        spans = tracing.finished()
        tracing.exporter.clear()
        await RoundRobinGroupChat(autogen_agents(), max_turns=2).run(task=REQUEST)
    finally:
        AutogenAgentChatInstrumentor().uninstrument()
    for records in (spans, [await chat.save_state()]):
        log = read(saved(*records))
        assert (turns(log), names(log), log.remarks.left_out) == (CHAT, [*SPECIALISTS], {})
    assert turns(read(saved(outcome))) == CHAT
    assert "round robins" in refusal(saved(*tracing.finished()))


async def test_a_round_robins_state_has_no_picks():
    await (chat := RoundRobinGroupChat(autogen_agents(), max_turns=3)).run(task=REQUEST)
    assert "1 round robins, whose order is fixed" in refusal(saved(await chat.save_state()))


def test_a_state_that_autogen_0_4_2_saved():
    log = read(Path(__file__).with_name("saved") / "autogen-0.4.2.json")
    assert turns(log) == [("Refund invoice 7, then write a blog post", "ledger"), ("Refunded.", "quill")]
    assert ([each.name for each in log.conversations[0].members], log.rules.repeats) == (
        ["ledger", "quill", "forge"],
        False,
    )


def classic_chat(opener, *route):
    agents = {
        name: autogen.ConversableAgent(name, human_input_mode="NEVER", default_auto_reply=f"{name} did.")
        for name in dict.fromkeys([opener, *SPECIALISTS])
    }
    picks = iter(route)
    chat = autogen.GroupChat(
        list(agents.values()),
        max_round=len(route) + 1,
        speaker_selection_method=lambda *_: agents[next(picks)],
    )
    manager = autogen.GroupChatManager(chat, llm_config=False, silent=True)
    agents[opener].initiate_chat(manager, message="Refund it", silent=True)
    return chat.messages, agents["forge"].chat_messages[manager], manager.chat_messages[agents["forge"]]


def test_classic_autogen_whoever_kept_the_log():
    histories = classic_chat("Admin", "ledger", "forge", "quill")
    for messages in histories:
        assert turns(read(saved(messages))) == [
            ("Refund it", "ledger"),
            ("ledger did.", "forge"),
            ("forge did.", "quill"),
        ]
    partial = read(saved(histories[0]), Member.roster({"ledger": "", "forge": ""}))
    assert partial.remarks.left_out == {"messages by quill, who is not a member and is taken for a person": 1}


@pytest.mark.parametrize("members", [(), Member.roster(SPECIALISTS)], ids=["found", "given"])
def test_the_member_who_opens_a_classic_chat_is_a_member(members):
    for messages in classic_chat("ledger", "forge", "ledger", "quill"):
        log = read(saved(messages), members)
        assert ([pick for _, pick in turns(log)], {*names(log)}) == (
            ["forge", "ledger", "quill"],
            {*SPECIALISTS},
        )


def test_a_classic_selector_is_asked_again_after_a_tools_result():
    messages = [user("Refund it", name="Admin"), calls("ledger", "refund"), result("Ok", name="runner")]
    log = read(saved([*messages, user("Refunded.", name="ledger")]))
    assert turns(log) == [("Refund it", "ledger"), ("Ok", "ledger")]


def test_a_members_own_hand_off_saves_no_call():
    log = read(saved([user(REQUEST), says("ledger", "Refunded.", handoff="quill"), says("quill", "Posted.")]))
    assert turns(log) == [(REQUEST, "ledger")]
    assert log.remarks.left_out == {"turns that a member handed over itself, so that no router was asked": 1}


def test_a_router_may_use_a_tool_before_it_transfers():
    looks_up = [
        user("Refund"),
        calls("triage", "look_up"),
        result("Gold"),
        calls("triage", "transfer_to_ledger"),
    ]
    log = read(saved([*looks_up, result("Transferred"), says("ledger", "Refunded.")]))
    assert turns(log) == [("Refund", "FINISH"), ("Refund", "ledger")]
    assert log.conversations[0].turns[0].needs_answer


def test_a_hand_built_graphs_messages_can_be_told_to_finish():
    graph = saved({"role": "system", "content": "Route."}, user("Refund"), user("Done.", name="ledger"))
    log = read(graph, (), Rules(finish=True))
    assert turns(log) == [("Refund", "ledger"), ("Done.", "FINISH")]
    assert "Route." not in str(log.conversations)


def test_rows_that_share_a_session_take_no_longer_than_others():
    def seconds(session):
        rows = (f"{session(n)},Request {n % 7},member {n % 3}" for n in range(6000))
        Path("log.csv").write_text("\n".join(["session_id,text,label", *rows]))
        start = time.process_time()
        assert len(turns(read("log.csv"))) == 6000
        return time.process_time() - start

    assert seconds(lambda n: "one") < 3 * seconds(str)


def test_a_label_with_a_full_stop_is_the_same_member_and_that_is_said():
    labels = ["billing.", "billing", "billing", "Billing", "C++", "C#"]
    Path("log.csv").write_text("\n".join(["text,label", *(f"Request,{label}" for label in labels)]))
    report = replay("log.csv", "--encoder", "none", members=None)
    assert report["members"] == ["C#", "C++", "billing"]
    assert report["respelled"] == {"billing.": "billing", "Billing": "billing"}


def test_members_from_crewai_and_semantic_router():
    Path("agents.yaml").write_text("scout:\n  role: >\n    {topic} Researcher\n  goal: Find facts\nno:\n")
    Path("routes.yaml").write_text("encoder_type: openai\nroutes:\n- {name: chat, utterances: [hi, no]}\n")
    crew = read_members(Path("agents.yaml"))
    assert crew == (Member("{topic} Researcher", "Find facts"), Member("no"))
    assert read_members(Path("routes.yaml")) == (Member("chat", examples=["hi", "no"]),)
    Path("chain.json").write_text('{"type": "chain", "routers": [{"routes": [{"name": "chat"}]}]}')
    assert read_members(Path("chain.json")) == (Member("chat"),)
    action = 'Action: Delegate work to coworker\nAction Input: {"task": "Go", "coworker": "solar researcher"}'
    task = {"description": "Study panels", "raw": "Done.", "agent": "Boss", "messages": [says("", action)]}
    assert turns(read(saved(task), crew)) == [("Study panels", "{topic} Researcher")]
