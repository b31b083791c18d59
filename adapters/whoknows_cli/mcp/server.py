"""The tools as a client sees them, served over standard input and output."""

import asyncio
import logging
import os
import signal
import threading
from collections.abc import Awaitable
from contextlib import closing
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, Field, WithJsonSchema

from whoknows import WhoknowsError
from whoknows_cli.mcp import replies, sdk
from whoknows_cli.mcp.caller import Arguments, Caller, Setup
from whoknows_cli.mcp.sdk import Call, Context
from whoknows_cli.mcp.tools import Tools
from whoknows_cli.targets import WorkKind

if TYPE_CHECKING:
    from whoknows.adapting.encoders import EncoderLike

log = logging.getLogger("whoknows")

# Not `str | None`: for that type, version 1 of the SDK parses any text that happens to be JSON.
Text = Annotated[str, BeforeValidator(lambda value: "" if value is None else value)]
# Unchecked here, so that a wrong value gets the queue's `invalid_depth` and is not rounded into a right one.
Depth = Annotated[Any, WithJsonSchema({"type": "integer", "minimum": 0})]


def serve(setup: Setup, wait: float, encoder: "EncoderLike | None" = None) -> None:
    """Run until the client hangs up, or sends a signal.

    Args:
        setup: The caller, its workspace, the targets and the store.
        wait: Seconds that `delegate` waits for a result.
        encoder: The text model by which `auto` chooses, as for `Team`.

    Raises:
        UsageError: The workspace or the encoder cannot be used.
        StoreError: The store cannot be opened.
    """
    with closing(Caller(setup)) as caller, closing(Tools(caller, wait, encoder)) as tools:
        instructions = replies.INSTRUCTIONS if caller.targets else replies.how_to_add_a_target(caller)
        server = sdk.Server("whoknows", instructions=instructions, log_level="WARNING")
        if not caller.targets:
            log.warning(instructions)  # To standard error, now that the SDK has set logging up.
        _add_tools(server, tools, caller)
        _leave_on_signals(caller)
        # Another project's work would get this one's environment, and end when this client does.
        caller.queue.start(caller.thread)
        asyncio.run(_run(server, tools))


def _leave_on_signals(caller: Caller) -> None:
    """Settle running work and exit. The SDK cannot be unwound while it waits for standard input."""
    endings = (signal.SIGINT, signal.SIGTERM)

    def leave(number: int) -> None:
        try:
            caller.close()
        finally:
            os._exit(128 + number)

    def handle(number: int, _: object) -> None:
        for ending in endings:  # A client sends one after the other.
            signal.signal(ending, signal.SIG_IGN)
        threading.Thread(target=leave, args=[number]).start()  # This thread may hold a lock that it needs.

    for ending in endings:
        signal.signal(ending, handle)


async def _run(server: Any, tools: Tools) -> None:
    async with asyncio.TaskGroup() as group:
        rounds = group.create_task(tools.deliver_for_ever())
        await server.run_stdio_async()
        rounds.cancel()


def _add_tools(server: Any, tools: Tools, caller: Caller) -> None:
    async def answer(work: Awaitable[replies.Reply]) -> Any:
        try:
            return sdk.result(await work)
        except sdk.Unanswered as question:
            return question.result
        except WhoknowsError as error:
            return sdk.failure(caller.keys.mask(str(error)))

    async def targets() -> Any:
        """List the targets, with the cost, models and kinds of each, and whether it is available or busy."""
        return await answer(tools.targets())

    async def delegate(
        *,
        target: Annotated[
            Text, Field(description="An id from `targets`, or `auto`. Leave it out to let the user pick.")
        ] = "",
        task: Annotated[str, Field(description="The whole task. The target sees nothing of this chat.")],
        kind: Annotated[
            WorkKind, Field(description="Agents may edit files only for code-edit, tests, refactor and docs.")
        ] = "other",
        reason: Annotated[Text, Field(description="One line for the user on why you hand this off.")] = "",
        model: Annotated[Text, Field(description="One of the target's models.")] = "",
        cwd: Annotated[Text, Field(description="The folder to work in. By default, the workspace.")] = "",
        files: Annotated[
            list[str] | None, Field(description="Text files in the workspace, in full or from `cwd`.")
        ] = None,
        context: Annotated[Text, Field(description="What else the target must know.")] = "",
        then: Annotated[
            list[str] | None,
            Field(description="Further `target` or `target:model` steps. Each gets the result before it."),
        ] = None,
        returnTo: Annotated[
            Literal["caller", "none"] | None, Field(description="`none` if you need nothing back.")
        ] = None,
        returnSession: Annotated[
            Text, Field(description="Your session's id, to resume with a late result.")
        ] = "",
        depth: Annotated[Depth, Field(description="Hops that this work has already made.")] = None,
        sourceRunId: Annotated[
            Text, Field(description="An id for your turn. The same request in one turn runs once.")
        ] = "",
        ctx: Context,
    ) -> Any:
        """Hand a task to another model or agent, and wait a while for its result."""
        arguments = Arguments(
            target=target,
            task=task,
            kind=kind,
            reason=reason,
            model=model,
            cwd=cwd,
            files=files or (),
            context=context,
            then=then or (),
            wants_result=returnTo != "none",
            return_session=returnSession,
            depth=depth,
            source_run_id=sourceRunId,
        )
        return await answer(tools.delegate(arguments, Call(ctx)))

    async def run_status(*, run_id: Text = "", ctx: Context) -> Any:
        """Get a run's result. With no run_id: your late results, each once, and work sent to you."""
        return await answer(tools.run_status(run_id, Call(ctx)))

    async def report(run_id: str, result: str) -> Any:
        """End a task that was sent to you, with your whole result. This can be done once."""
        return await answer(tools.report(run_id, result))

    for tool, hints in [
        (targets, sdk.hints(readOnlyHint=True)),
        (delegate, sdk.hints(destructiveHint=True)),
        (run_status, sdk.hints(destructiveHint=False)),
        (report, sdk.hints(destructiveHint=False)),
    ]:
        server.add_tool(tool, annotations=hints, structured_output=False)
