"""What each tool does."""

import asyncio
import logging
import time
from collections import Counter
from contextlib import suppress

from whoknows import StoreError, UsageError
from whoknows.queue import Delegation, Reason, Receipt
from whoknows_mcp import words
from whoknows_mcp.choosing import Chooser
from whoknows_mcp.courier import Courier
from whoknows_mcp.desk import Desk
from whoknows_mcp.order import Order
from whoknows_mcp.sdk import Call
from whoknows_mcp.words import Reply
from whoknows_targets import Presence, find

log = logging.getLogger("whoknows")

# All in seconds.
NOTICE_EVERY = 2
STATUS_WAIT = 10  # So that a model that polls does so slowly.
ROUND_EVERY = 1


class Tools:
    def __init__(self, desk: Desk, wait: float) -> None:
        self._desk, self._queue, self._wait = desk, desk.queue, wait
        self._chooser = Chooser(desk)
        self._courier = Courier(desk, on_handover=self._chooser.learn)
        self._awaited: Counter[str] = Counter()

    async def targets(self) -> Reply:
        desk, presence = self._desk, await self._presence()
        busy = await asyncio.to_thread(lambda: set(filter(self._queue.is_busy, desk.others)))
        listed = [
            {
                "id": name,
                "description": settings.description,
                "type": settings.way,
                "cost": settings.cost,
                "models": presence[name].models,
                "kinds": settings.allowed_kinds,
                "busy": name in busy,
                "available": not presence[name].problem,
            }
            | ({"problem": presence[name].problem} if presence[name].problem else {})
            for name, settings in desk.others.items()
        ]
        return {"targets": listed} | ({} if desk.targets else {"note": words.how_to_add_a_target(desk)})

    async def delegate(self, order: Order, call: Call) -> Reply:
        if not call.state:  # Else this is the same call again, with the user's answer.
            receipt = await self._submit(order, call)
            if receipt.state == "failed" and not receipt.duplicate:
                return words.describe_receipt(self._desk, receipt)
            call.state = {"run_id": receipt.task_id, "duplicate": receipt.duplicate}
        wait = self._wait if order.wants_result else 0
        task = await self._follow(call.state["run_id"], call, wait)
        return words.describe_run(self._desk, task, duplicate=call.state["duplicate"])

    async def run_status(self, run_id: str, call: Call) -> Reply:
        if not run_id:
            return await asyncio.to_thread(self._news)
        task = await asyncio.to_thread(self._desk.find, run_id)
        if self._desk.owns(task):
            task = await self._follow(task.task_id, call, min(self._wait, STATUS_WAIT))
        elif task.status == "running":
            return words.describe_run(self._desk, task) | words.describe_work(task)
        return words.describe_run(self._desk, task)

    async def report(self, run_id: str, result: str) -> Reply:
        desk = self._desk
        if not desk.is_inbox:
            raise UsageError(
                f"Only the inbox that a run was sent to may report, and {desk.caller} is no inbox."
            )
        if not result.strip():
            raise UsageError("The result is empty. Give your whole answer, or say why you have none.")
        task = await asyncio.to_thread(
            self._queue.report, run_id.strip(), desk.keys.mask(result), inbox=desk.caller
        )
        return task.receipt().to_json() | {"run_id": task.task_id, "note": "Your result is stored."}

    async def deliver_for_ever(self) -> None:
        while True:
            try:
                await asyncio.to_thread(self._courier.make_round)
            except (StoreError, UsageError) as error:
                log.warning("Late results could not be delivered, and will be tried again. %s", error)
            await asyncio.sleep(ROUND_EVERY)

    def close(self) -> None:
        self._chooser.close()

    async def _presence(self) -> dict[str, Presence]:
        others = self._desk.others
        return dict(zip(others, await asyncio.gather(*map(find, others.values())), strict=True))

    async def _submit(self, order: Order, call: Call) -> Receipt:
        # An open order is first sent to nobody, so that a repeat or a bad request troubles no one.
        receipt = await asyncio.to_thread(self._chooser.submit, order)
        rest_is_known = all(self._desk.named(name) for name, _ in order.stops[1:])
        if not (order.is_open and rest_is_known and receipt.reason is Reason.NO_TARGET):
            return receipt
        others, model = self._desk.others, order.stops[0][1]
        able = [
            name
            for name, presence in (await self._presence()).items()
            if not presence.problem and not others[name].objection(order.kind, model)
        ]
        if order.is_auto:
            able = [name for name in able if not others[name].inbox]  # Nobody may be there to look in it.
            among = [name for name in able if others[name].cost == "free"] or able
        elif able:
            field = {"type": "string", "title": "Target", "enum": able}
            answer = await call.ask("target", words.ask_to_pick(self._desk, order.task, able), field)
            if answer is False:
                return Receipt("failed", receipt.task_id, reason=Reason.APPROVAL_DENIED)
            among = [name for name in able if name == answer]
        return await asyncio.to_thread(self._chooser.submit, order, among) if able else receipt

    async def _follow(self, task_id: str, call: Call, wait: float) -> Delegation:
        """Wait for a run, asking the user as each step needs it, and hand its outcome over."""
        deadline = time.monotonic() + wait
        self._awaited += Counter([task_id])
        try:
            while True:
                left = max(0, deadline - time.monotonic())
                task = await self._queue.await_task(task_id, min(left, NOTICE_EVERY), stop_for_approval=True)
                if task.state != "queued":
                    await asyncio.to_thread(self._courier.hand_over, task)
                    return task
                if task.status == "awaiting_approval":
                    if not await self._put_to_user(task, call):
                        return task
                elif time.monotonic() >= deadline:
                    return task
                else:
                    await call.notify(f"{task.target}: {task.status}")
        finally:
            self._awaited -= Counter([task_id])

    async def _put_to_user(self, task: Delegation, call: Call) -> bool:
        """Whether the user answered. The key ties an answer to the task as it was shown."""
        key = f"approve-{task.task_id}-{len(task.timeline)}"
        field = {"type": "boolean", "title": f"Let {task.target} do this"}
        answer = await call.ask(key, words.ask_to_approve(self._desk, task), field)
        with suppress(UsageError):  # It was decided in a terminal meanwhile, or has expired.
            if answer is True:
                await asyncio.to_thread(self._queue.approve, task.task_id, step=task.step)
            elif answer is False:
                await asyncio.to_thread(self._queue.deny, task.task_id)
        return isinstance(answer, bool)

    def _news(self) -> Reply:
        desk = self._desk
        late, more = self._courier.late(self._awaited)
        reply: Reply = {"results": [words.describe_run(desk, task) for task in late]}
        if desk.is_inbox:
            reply["unreported"] = [task.task_id for task in self._queue.taken(desk.caller)]
            # One at a time: another chat with the same name may be free to do the next.
            task = self._queue.take(desk.caller)
            reply["tasks"] = [words.describe_work(task)] if task else []
            more = more or task is not None
        return reply | ({"note": "There may be more. Call run_status again."} if more else {})
