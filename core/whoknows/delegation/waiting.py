"""Sees queued work through: asks for approvals on the way, and cancels it if the caller is interrupted."""

import asyncio
import warnings
from collections.abc import Awaitable, Callable
from contextlib import suppress
from inspect import isawaitable

from anyio import from_thread, lowlevel

from whoknows import Reply, UsageError
from whoknows.queue import Delegation, Queue, Receipt
from whoknows.routing.selector import Selector

Approve = Callable[[Delegation], bool]


def see_through(queue: Queue, submit: Callable[[], Receipt], approve: Approve | None) -> Receipt:
    """The receipt from `submit`, once its task has ended."""
    receipt = submit()
    try:
        while receipt.state == "queued":
            held = queue.wait(receipt.task_id, stop_for_approval=True)
            if held.state != "queued":
                break
            if approve:
                _settle(queue, held, approve(held))
            else:
                _announce(held)
                queue.wait(receipt.task_id)
    except KeyboardInterrupt:
        _withdraw(queue, receipt)
        raise
    return receipt


async def asee_through(queue: Queue, submit: Callable[[], Receipt], approve: Approve | None) -> Receipt:
    submitting = asyncio.ensure_future(queue.offload(submit))
    try:
        # Shielded, because only the receipt says what there is to cancel.
        receipt = await asyncio.shield(submitting)
        while receipt.state == "queued":
            held = await queue.await_task(receipt.task_id, stop_for_approval=True)
            if held.state != "queued":
                break
            if approve:
                await asyncio.to_thread(_settle, queue, held, approve(held))
            else:
                _announce(held)
                await queue.await_task(receipt.task_id)
    except asyncio.CancelledError:
        await asyncio.to_thread(_withdraw, queue, await submitting)
        raise
    return receipt


def in_this_loop(selector: Selector) -> Selector:
    """`selector`, to be called from another thread. An async model client is tied to its event loop."""
    loop = lowlevel.current_token()

    async def settle(reply: Awaitable[str | Reply]) -> str | Reply:
        return await reply

    def select(prompt: str) -> str | Reply:
        reply = selector(prompt)
        return from_thread.run(settle, reply, token=loop) if isawaitable(reply) else reply

    return select


def _settle(queue: Queue, held: Delegation, is_approved: bool) -> None:
    with suppress(UsageError):  # Somebody else decided first, or the task has changed since it was shown.
        if is_approved is True:
            queue.approve(held.task_id, revision=held.revision)
        else:
            queue.deny(held.task_id, revision=held.revision)


def _withdraw(queue: Queue, receipt: Receipt) -> None:
    if receipt.state == "queued" and not receipt.duplicate:  # A duplicate's work is another call's.
        queue.cancel(receipt.task_id)


def _announce(held: Delegation) -> None:
    # Not a log record: those are silent by default, and the program would seem to hang.
    command = f"whoknows queue approve {held.task_id[:12]}"
    warnings.warn(f"Work for {held.target} waits for approval. Run: {command}", stacklevel=1)
