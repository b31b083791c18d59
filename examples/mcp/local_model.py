"""Delegate to a real local model through `whoknows mcp`, as a coding agent would.

It fails unless the answer comes from the file. These commands pass on a CPU with transformers 5.27.1. For
another OpenAI-compatible server, pass `--url` and `--model`.

    python -m venv llm && llm/bin/pip install torch "transformers[serving]" requests pillow
    llm/bin/transformers serve HuggingFaceTB/SmolLM2-135M-Instruct --host 127.0.0.1 --port 8000 &
    python examples/mcp/local_model.py    # once the model server is up
"""

import argparse
import asyncio
import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mcp import ClientSession, StdioServerParameters, stdio_client

NOTES = "The launch was moved to Thursday, because the supplier was late."
QUESTION = "To which day was the launch moved?"


def prepare(folder: Path, url: str, model: str) -> StdioServerParameters:
    (folder / "notes.txt").write_text(NOTES)
    (folder / "whoknows.toml").write_text(
        f'[targets.local]\nurl = {json.dumps(url)}\nmodel = {json.dumps(model)}\ncost = "free"\n'
    )
    arguments = ["-m", "whoknows_cli", "mcp", "--config", "whoknows.toml", "--store", "mcp.db"]
    return StdioServerParameters(command=sys.executable, args=arguments, cwd=folder)


async def ask(server: StdioServerParameters) -> Any:
    async with stdio_client(server) as streams, ClientSession(*streams) as session:

        async def call(tool: str, **arguments: object) -> Any:
            text = (await session.call_tool(tool, arguments)).model_dump()["content"][0]["text"]
            print(f"{tool}: {text}\n")
            return json.loads(text)

        await session.initialize()
        await call("targets")
        reply = await call("delegate", target="local", task=QUESTION, kind="summarize", files=["notes.txt"])
        while reply["state"] == "queued":
            reply = await call("run_status", run_id=reply["run_id"])
        return reply


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default="http://127.0.0.1:8000/v1")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        reply = asyncio.run(ask(prepare(Path(folder), options.url, options.model)))
    if "thursday" not in reply.get("result", "").lower():
        sys.exit("Failed: the result does not give the day that is in the file.")
    print("Passed: the model read the file and answered.")
