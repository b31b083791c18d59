"""Claude Code's UserPromptSubmit hook. It only queues the work, which a running server then does."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from whoknows import UsageError
from whoknows.queue import Reason, SourceTurn
from whoknows_mcp import words
from whoknows_mcp.desk import Desk, Setup
from whoknows_mcp.order import Order


def send_prompt(
    setup: Setup, stops: Sequence[str], task: str, *, cwd: Path, prompt_id: str | None
) -> tuple[str, str]:
    """Queue the task and return what to tell the user and the model, or raise `UsageError`."""
    desk = Desk(setup)
    with closing(desk.queue):  # With the queue's own grace, in which an approving plugin can answer.
        order = Order(
            target=stops[0],
            then=stops[1:],
            task=task,
            reason="The user's own prompt",
            cwd=str(cwd) if cwd.resolve().is_relative_to(desk.workspace.root) else "",
            source_run_id=SourceTurn.of(desk.caller, desk.thread, prompt_id).run_id if prompt_id else "",
        )
        receipt = desk.submit(order)
        if receipt.state == "failed" and not receipt.duplicate:
            raise UsageError(words.describe_receipt(desk, receipt).get("note", receipt.reason))
    route = " and then ".join(stops)
    held = ", and needs your approval" if receipt.reason is Reason.AWAITING_APPROVAL else ""
    return (
        f"whoknows: run {receipt.task_id[:12]} is for {route}{held}.",
        f"whoknows has already sent this prompt to {route}, as run_id {receipt.task_id}. Do not do the task "
        "or delegate it again. Get the result with the run_status tool, and show it to the user.",
    )
