"""Claude Code's UserPromptSubmit hook. It only queues the work, which a running server then does."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from whoknows import UsageError
from whoknows.queue import Reason, SourceTurn
from whoknows_cli.mcp import replies
from whoknows_cli.mcp.caller import Arguments, Caller, Setup


def send_prompt(
    setup: Setup, steps: Sequence[str], task: str, *, cwd: Path, prompt_id: str | None
) -> tuple[str, str]:
    """Queue a prompt that names its own targets.

    Args:
        setup: The same as the server's.
        steps: Each `target` or `target:model`, in order.
        task: The rest of the prompt.
        cwd: Where the user is working.
        prompt_id: Claude Code's id for the prompt, by which it is sent only once.

    Returns:
        What to tell the user, and what to tell the model.

    Raises:
        UsageError: The request was not accepted.
    """
    caller = Caller(setup)
    with closing(caller.queue):  # With the queue's own grace, in which an approving plugin can answer.
        arguments = Arguments(
            target=steps[0],
            then=steps[1:],
            task=task,
            reason="The user's own prompt",
            cwd=str(cwd) if cwd.resolve().is_relative_to(caller.workspace.root) else "",
            source_run_id=SourceTurn.of(caller.name, caller.thread, prompt_id).run_id if prompt_id else "",
        )
        receipt = caller.submit(arguments)
        if receipt.state == "failed" and not receipt.duplicate:
            raise UsageError(replies.describe_receipt(caller, receipt).get("note", receipt.reason))
    route = " and then ".join(steps)
    held = ", and needs your approval" if receipt.reason is Reason.AWAITING_APPROVAL else ""
    return (
        f"whoknows: run {receipt.task_id[:12]} is for {route}{held}.",
        f"whoknows has already sent this prompt to {route}, as run_id {receipt.task_id}. Do not do the task "
        "or delegate it again. Get the result with the run_status tool, and show it to the user.",
    )
