"""A graph that stops twice for a person. Run as a script, it resumes the thread in a process of its own."""

import json
import sys

from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command, interrupt

from langgraph_host.stage import THREAD
from whoknows_langgraph import create_supervisor, delegation_tool


@tool
def publish() -> str:
    """Publish the post."""
    return interrupt("Publish?")


def run(url, given):
    def model(name):
        return ChatOpenAI(model=name, base_url=url, api_key="-", max_retries=0)

    auditor = create_agent(model("auditor"), name="auditor")
    delegate = delegation_tool([auditor], name="office", terms={"auditor": {"cost": "metered"}})
    agents = [
        create_agent(model("ledger"), [delegate], name="ledger"),
        create_agent(model("quill"), [publish], name="quill"),
    ]
    with SqliteSaver.from_conn_string("threads.db") as saver:
        state = (
            create_supervisor(agents, model=model("boss")).compile(checkpointer=saver).invoke(given, THREAD)
        )
    delegate.delegator.close()
    return state


if __name__ == "__main__":
    run(sys.argv[1], Command(resume=json.loads(sys.argv[2])))
