"""`whoknows queue`: look at delegations, and decide those that need a person."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from whoknows import UsageError
from whoknows.queue import Delegation, Queue
from whoknows_cli.commands.terminal import AnyStore, Store, existing_stores, harmless, plain_errors

app = typer.Typer(no_args_is_help=True, help="Look at delegations, and decide those that need a person.")

LARGEST_IMPORT = 256 * 2**20

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
TaskId = Annotated[str, typer.Argument(help="A task's id, or its first four or more digits.")]


@app.command("list")
def list_tasks(
    status: Annotated[str | None, typer.Option(help="Only this status, such as awaiting_approval.")] = None,
    name: Annotated[str | None, typer.Option(help="Only the queue with this name.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9)] = 50,
    store: AnyStore = None,
    as_json: AsJson = False,
) -> None:
    """List the newest tasks, without their text."""
    with _opened(store) as queues:
        tasks = [task for queue in queues for task in queue.tasks(name=name, status=status, limit=limit)]
    tasks = sorted(tasks, key=lambda task: task.created_at, reverse=True)[:limit]
    if as_json:
        _print_json([task.redacted() for task in tasks])
    elif tasks:
        _print_table([["TASK", "STATUS", "REASON", "FROM", "TO", "TRIES", "UPDATED"], *map(_row, tasks)])
    else:
        typer.echo("No tasks.")


@app.command()
def show(
    task_id: TaskId,
    content: Annotated[bool, typer.Option("--content", help="Also show its text and result.")] = False,
    store: AnyStore = None,
    as_json: AsJson = False,
) -> None:
    """Show one task and its timeline."""
    with _found(store, task_id) as (_, task):
        texts = _texts(task) | {"result": task.result, "lateResult": task.late_result} if content else {}
    if as_json:
        timeline = [dict(zip(("at", "status", "reason"), moment, strict=True)) for moment in task.timeline]
        return _print_json(task.redacted() | {"timeline": timeline} | texts)
    facts = task.redacted() | {"createdAt": _time(task.created_at), "updatedAt": _time(task.updated_at)}
    _print_table([[key, str(value)] for key, value in facts.items() if value is not None])
    typer.echo()
    _print_table([[_time(at), status, reason or ""] for at, status, reason in task.timeline])
    if task.late_result is not None and not content:
        typer.echo("\nIts target returned a result after the attempt was given up. Read it with --content.")
    return _print_texts(texts)


@app.command()
def approve(task_id: TaskId, store: AnyStore = None, as_json: AsJson = False) -> None:
    """Read a held task, and confirm on a terminal that it may run."""
    with _found(store, task_id) as (queue, task):
        if task.status != "awaiting_approval":
            raise UsageError(f"Cannot approve task {task.task_id[:12]}: its status is {task.status}.")
        if not sys.stdin.isatty():
            raise UsageError("Approving needs a person. Run this command in a terminal.")
        _print_texts(_texts(task), err=True)
        typer.confirm(f"\nLet {task.target} do this for {task.source}?", abort=True, err=True)
        _report(queue.approve(task.task_id, revision=task.revision), as_json)


@app.command()
def deny(task_id: TaskId, store: AnyStore = None, as_json: AsJson = False) -> None:
    """Refuse a held task, for good."""
    with _found(store, task_id) as (queue, task):
        _report(queue.deny(task.task_id), as_json)


@app.command()
def cancel(task_id: TaskId, store: AnyStore = None, as_json: AsJson = False) -> None:
    """End a task that is waiting or running."""
    with _found(store, task_id) as (queue, task):
        _report(queue.cancel(task.task_id), as_json)


@app.command()
def retry(task_id: TaskId, store: AnyStore = None, as_json: AsJson = False) -> None:
    """Queue a failed task again. If it had started, this may repeat its effects."""
    with _found(store, task_id) as (queue, task):
        _report(queue.retry(task.task_id), as_json)


@app.command()
def export(file: Path, store: AnyStore = None, as_json: AsJson = False) -> None:
    """Write every task, text included, to a new file that only you can read."""
    with _opened(store) as queues:
        if len(queues) != 1:
            choices = " or ".join(existing_stores(store)) or "there is none here"
            raise UsageError(f"Say which store to export with --store: {choices}.")
        document = queues[0].export()
        with open(file, "x", encoding="utf-8", opener=partial(os.open, mode=0o600)) as stream:
            json.dump(document, stream, indent=2)
    _report_count(
        "exported", len(document["outcomes"]) + sum(map(len, document["pending"].values())), as_json
    )


@app.command("import")
def import_tasks(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    name: Annotated[str | None, typer.Option(help="The queue for tasks that name none.")] = None,
    store: Store = None,
    as_json: AsJson = False,
) -> None:
    """Add the tasks of an openmaus.delegations.v2 file. Approvals are never imported."""
    with plain_errors(), closing(Queue(store=store, name=name)) as queue:
        if file.stat().st_size > LARGEST_IMPORT:
            raise UsageError(f"{file} is larger than {LARGEST_IMPORT >> 20} MiB. Import it in parts.")
        try:
            count = queue.load(json.loads(file.read_bytes()))
        except (ValueError, RecursionError) as error:
            raise UsageError(f"Nothing was imported from {file}. {error}") from error
    _report_count("imported", count, as_json)


@contextmanager
def _opened(store: str | None) -> Iterator[list[Queue]]:
    with plain_errors(), ExitStack() as stack:
        queues = [stack.enter_context(closing(Queue(store=each))) for each in existing_stores(store)]
        for queue in queues:
            queue.recover()  # Or a dead worker's task would show as running.
        yield queues


@contextmanager
def _found(store: str | None, task_id: str) -> Iterator[tuple[Queue, Delegation]]:
    with _opened(store) as queues:
        found = [(queue, task) for queue in queues if (task := queue.get(task_id))]
        if not found:
            raise UsageError(f"No task has the id {task_id!r}. `whoknows queue list` shows those there are.")
        if len(found) > 1:
            raise UsageError(f"Both stores have a task {task_id}. Give more of the id, or --store.")
        yield found[0]


def _texts(task: Delegation) -> dict[str, Any]:
    """All that the current step's target is given."""
    request = task.request
    previous = task.output if task.result is None else None
    return {
        "task": request.steps[task.step].task,
        "context": request.context,
        "options": request.options,
        "previous": previous,
    }


def _row(task: Delegation) -> list[str]:
    late = "" if task.late_result is None else " (late result)"
    outcome = [task.status + late, task.reason or ""]
    return [task.task_id[:12], *outcome, task.source, task.target, str(task.attempts), _time(task.updated_at)]


def _report(task: Delegation, as_json: bool) -> None:
    if as_json:
        _print_json(task.redacted())
    else:
        _print_table([_row(task)[:3]])


def _report_count(verb: str, count: int, as_json: bool) -> None:
    tasks = "task" if count == 1 else "tasks"
    typer.echo(json.dumps({verb: count}) if as_json else f"{verb.title()} {count} {tasks}.")


def _print_json(value: object) -> None:
    typer.echo(json.dumps(value, indent=2))


def _print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        typer.echo("  ".join(map(str.ljust, row, widths)).rstrip())


def _print_texts(texts: dict[str, Any], *, err: bool = False) -> None:
    # Every line is marked, so that a task cannot pass off its own words as the command's.
    for heading, text in texts.items():
        if text:
            lines = (f"  | {harmless(line)}" for line in str(text).split("\n"))
            typer.echo("\n".join([f"\n{heading}:", *lines]), err=err)


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).isoformat(" ", "seconds")
