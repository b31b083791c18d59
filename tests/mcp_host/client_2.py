"""Run by the Python that has version 2 of the SDK: makes the calls in its input, and prints the replies."""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters, types


async def main(command, calls, answers):
    async def user(context, params):
        answer = answers.pop(0)
        if answer in ("decline", "cancel"):
            return types.ElicitResult(action=answer)
        return types.ElicitResult(action="accept", content={"answer": answer})

    server = StdioServerParameters(command=command[0], args=command[1:], env=dict(os.environ))
    async with Client(server, elicitation_callback=user if answers else None) as client:
        results = [await client.call_tool(tool, arguments) for tool, arguments in calls]
        replies = [result.structured_content or result.content[0].text for result in results]
        print(json.dumps({"protocol": client.protocol_version, "replies": replies, "unused": answers}))


asyncio.run(main(**json.load(sys.stdin)))
