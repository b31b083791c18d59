"""What each tool does."""

import asyncio
import logging
import time
from collections import Counter
from contextlib import suppress
from typing import TYPE_CHECKING

from whoknows import StoreError, UsageError
from whoknows.queue import Delegation, Reason, Receipt
from whoknows_cli.mcp import replies
from whoknows_cli.mcp.caller import Arguments, Caller
from whoknows_cli.mcp.outcomes import Outcomes
from whoknows_cli.mcp.replies import Reply
from whoknows_cli.mcp.routing import TargetRouter
from whoknows_cli.mcp.sdk import Call
from whoknows_cli.targets import Availability, check_availability

if TYPE_CHECKING:
    from whoknows.adapting.encoders import EncoderLike

log = logging.getLogger("whoknows")

# All in seconds.
NOTICE_EVERY = 2
STATUS_WAIT = 10  # So that a model that polls does so slowly.
DELIVER_EVERY = 1


class Tools:
    """The server's four tools. Each returns its reply, or raises a `WhoknowsError` for the model to read.

    Args:
        caller: The client.
        wait: Seconds that `delegate` waits for a result.
        encoder: The text model by which `auto` chooses.
    """

    def __init__(self, caller: Caller, wait: float, encoder: "EncoderLike | None") -> None:
        self._caller, self._queue, self._wait = caller, caller.queue, wait
        self._router = TargetRouter(caller, encoder)
        self._outcomes = Outcomes(caller, on_handover=self._router.learn)
        self._awaited: Counter[str] = Counter()

    async def targets(self) -> Reply:
        """List the targets, with whether each can work now."""
        caller, availability = self._caller, await self._availability()
        busy = await asyncio.to_thread(lambda: set(filter(self._queue.is_busy, caller.others)))
        listed = [
            replies.describe_target(name, settings, availability[name], is_busy=name in busy)
            for name, settings in caller.others.items()
        ]
        if not caller.targets:
            return {"targets": [], "note": replies.how_to_add_a_target(caller)}
        return {"targets": listed}

    async def delegate(self, arguments: Arguments, call: Call) -> Reply:
        """Queue a request and wait for it. Questions to the user go through `call`."""
        if not call.state:  # Else this is the same call again, with the user's answer.
            receipt = await self._submit(arguments, call)
            if receipt.state == "failed" and not receipt.duplicate:
                return replies.describe_receipt(self._caller, receipt)
            call.state = {"run_id": receipt.task_id, "duplicate": receipt.duplicate}
        wait = self._wait if arguments.wants_result else 0
        task = await self._follow(call.state["run_id"], call, wait)
        return replies.describe_run(self._caller, task, duplicate=call.state["duplicate"])

    async def run_status(self, run_id: str, call: Call) -> Reply:
        """Wait a little for the run `run_id` or, with none, give late results and the work of an inbox."""
        if not run_id:
            return await asyncio.to_thread(self._unread)
        task = await asyncio.to_thread(self._caller.find, run_id)
        if self._caller.owns(task):
            task = await self._follow(task.task_id, call, min(self._wait, STATUS_WAIT))
        elif task.status == "running":
            return replies.describe_run(self._caller, task) | replies.describe_work(task)
        return replies.describe_run(self._caller, task)

    async def report(self, run_id: str, result: str) -> Reply:
        """End a task that was sent to this caller as an inbox."""
        caller = self._caller
        if not caller.is_inbox:
            raise UsageError(
                f"Only the inbox that a run was sent to may report, and {caller.name} is no inbox."
            )
        if not result.strip():
            raise UsageError("The result is empty. Give your whole answer, or say why you have none.")
        task = await asyncio.to_thread(
            self._queue.report, run_id.strip(), caller.keys.mask(result), inbox=caller.name
        )
        return task.receipt().to_json() | {"run_id": task.task_id, "note": "Your result is stored."}

    async def deliver_for_ever(self) -> None:
        """Send late results into their sessions, until cancelled."""
        while True:
            try:
                await asyncio.to_thread(self._outcomes.deliver)
            except (StoreError, UsageError) as error:
                log.warning("Late results could not be delivered, and will be tried again. %s", error)
            await asyncio.sleep(DELIVER_EVERY)

    def close(self) -> None:
        self._router.close()

    async def _availability(self) -> dict[str, Availability]:
        others = self._caller.others
        return dict(zip(others, await asyncio.gather(*map(check_availability, others.values())), strict=True))

    async def _submit(self, arguments: Arguments, call: Call) -> Receipt:
        # With no target named, this queues nothing. It finds a repeat or a mistake before the user is asked.
        receipt = await asyncio.to_thread(self._router.submit, arguments)
        rest_is_known = all(self._caller.named(name) for name, _ in arguments.steps[1:])
        if not (arguments.is_open and rest_is_known and receipt.reason is Reason.NO_TARGET):
            return receipt
        others, model = self._caller.others, arguments.steps[0][1]
        able = [
            name
            for name, availability in (await self._availability()).items()
            if not availability.problem and not self._caller.why_not(name, arguments.kind, model)
        ]
        if arguments.is_auto:
            able = [name for name in able if not others[name].inbox]  # Nobody may be there to look in it.
            among = [name for name in able if others[name].cost == "free"] or able
        elif able:
            field = {"type": "string", "title": "Target", "enum": able}
            answer = await call.ask("target", replies.ask_to_pick(self._caller, arguments.task, able), field)
            if answer is False:
                return Receipt("failed", receipt.task_id, reason=Reason.APPROVAL_DENIED)
            among = [name for name in able if name == answer]
        return await asyncio.to_thread(self._router.submit, arguments, among) if able else receipt

    async def _follow(self, task_id: str, call: Call, wait: float) -> Delegation:
        """Wait for a run, asking the user as each step needs it, and hand its outcome over."""
        deadline = time.monotonic() + wait
        self._awaited += Counter([task_id])
        try:
            while True:
                left = max(0, deadline - time.monotonic())
                task = await self._queue.await_task(task_id, min(left, NOTICE_EVERY), stop_for_approval=True)
                if task.state != "queued":
                    await asyncio.to_thread(self._outcomes.hand_over, task)
                    return task
                if task.status == "awaiting_approval":
                    if not await self._ask_approval(task, call):
                        return task
                elif time.monotonic() >= deadline:
                    return task
                else:
                    await call.notify(f"{task.target}: {task.status}")
        finally:
            self._awaited -= Counter([task_id])

    async def _ask_approval(self, task: Delegation, call: Call) -> bool:
        """Whether the user answered. The key ties an answer to the task as it was shown."""
        key = f"approve-{task.task_id}-{len(task.timeline)}"
        field = {"type": "boolean", "title": f"Let {task.target} do this"}
        answer = await call.ask(key, replies.ask_to_approve(self._caller, task), field)
        with suppress(UsageError):  # It was decided in a terminal meanwhile, or has expired.
            if answer is True:
                await asyncio.to_thread(self._queue.approve, task.task_id, step=task.step)
            elif answer is False:
                await asyncio.to_thread(self._queue.deny, task.task_id)
        return isinstance(answer, bool)

    def _unread(self) -> Reply:
        caller = self._caller
        late, more = self._outcomes.late(self._awaited)
        reply: Reply = {"results": [replies.describe_run(caller, task) for task in late]}
        if caller.is_inbox:
            reply["unreported"] = [task.task_id for task in self._queue.taken(caller.name)]
            # One at a time: another chat with the same name may be free to do the next.
            task = self._queue.take(caller.name)
            reply["tasks"] = [replies.describe_work(task)] if task else []
            more = more or task is not None
        return reply | ({"note": "There may be more. Call run_status again."} if more else {})
