"""`whoknows queue`: look at delegations, and decide those that need a person."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from whoknows import StoreError, UsageError
from whoknows.queue import Delegation, Queue

app = typer.Typer(no_args_is_help=True, help="Look at delegations, and decide those that need a person.")

LARGEST_IMPORT = 256 * 2**20

Store = Annotated[
    Path | None,
    typer.Option(exists=True, dir_okay=False, envvar="WHOKNOWS_STORE", help="By default .whoknows/store.db."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
TaskId = Annotated[str, typer.Argument(help="A task's id, or its first four or more digits.")]


@app.command("list")
def list_tasks(
    status: Annotated[str | None, typer.Option(help="Only this status, such as awaiting_approval.")] = None,
    name: Annotated[str | None, typer.Option(help="Only the queue with this name.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9)] = 50,
    store: Store = None,
    as_json: AsJson = False,
) -> None:
    """List the newest tasks, without their text."""
    with _opened(store) as queue:
        tasks = queue.tasks(name=name, status=status, limit=limit)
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
    store: Store = None,
    as_json: AsJson = False,
) -> None:
    """Show one task and its timeline."""
    with _opened(store) as queue:
        task = _find(queue, task_id)
    texts = _texts(task) | {"result": task.result} if content else {}
    if as_json:
        timeline = [dict(zip(("at", "status", "reason"), moment, strict=True)) for moment in task.timeline]
        return _print_json(task.redacted() | {"timeline": timeline} | texts)
    facts = task.redacted() | {"createdAt": _time(task.created_at), "updatedAt": _time(task.updated_at)}
    _print_table([[key, str(value)] for key, value in facts.items() if value is not None])
    typer.echo()
    _print_table([[_time(at), status, reason or ""] for at, status, reason in task.timeline])
    return _print_texts(texts)


@app.command()
def approve(task_id: TaskId, store: Store = None, as_json: AsJson = False) -> None:
    """Read a held task, and confirm on a terminal that it may run."""
    with _opened(store) as queue:
        task = _find(queue, task_id)
        if task.status != "awaiting_approval":
            raise UsageError(f"Cannot approve task {task.task_id[:12]}: its status is {task.status}.")
        if not sys.stdin.isatty():
            raise UsageError("Approving needs a person. Run this command in a terminal.")
        _print_texts(_texts(task), err=True)
        typer.confirm(f"\nLet {task.target} do this for {task.source}?", abort=True, err=True)
        _report(queue.approve(task.task_id, step=task.step), as_json)


@app.command()
def deny(task_id: TaskId, store: Store = None, as_json: AsJson = False) -> None:
    """Refuse a held task, for good."""
    with _opened(store) as queue:
        _report(queue.deny(task_id), as_json)


@app.command()
def cancel(task_id: TaskId, store: Store = None, as_json: AsJson = False) -> None:
    """End a task that is waiting or running."""
    with _opened(store) as queue:
        _report(queue.cancel(task_id), as_json)


@app.command()
def retry(task_id: TaskId, store: Store = None, as_json: AsJson = False) -> None:
    """Queue a failed task again. If it had started, this may repeat its effects."""
    with _opened(store) as queue:
        _report(queue.retry(task_id), as_json)


@app.command()
def export(file: Path, store: Store = None, as_json: AsJson = False) -> None:
    """Write every task, text included, to a new file that only you can read."""
    with _opened(store) as queue:
        document = queue.export()
        with open(file, "x", encoding="utf-8", opener=partial(os.open, mode=0o600)) as stream:
            json.dump(document, stream, indent=2)
    _report_count(
        "exported", len(document["outcomes"]) + sum(map(len, document["pending"].values())), as_json
    )


@app.command("import")
def import_tasks(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    name: Annotated[str | None, typer.Option(help="The queue for tasks that name none.")] = None,
    store: Annotated[Path | None, typer.Option(dir_okay=False, help="Made if it is missing.")] = None,
    as_json: AsJson = False,
) -> None:
    """Add the tasks of an openmaus.delegations.v2 file. Approvals are never imported."""
    with _opened(store, name) as queue:
        if file.stat().st_size > LARGEST_IMPORT:
            raise UsageError(f"{file} is larger than {LARGEST_IMPORT >> 20} MiB. Import it in parts.")
        try:
            count = queue.load(json.loads(file.read_bytes()))
        except (ValueError, RecursionError) as error:
            raise UsageError(f"Nothing was imported from {file}. {error}") from error
    _report_count("imported", count, as_json)


@contextmanager
def _opened(store: Path | None, name: str | None = None) -> Iterator[Queue]:
    try:
        with closing(Queue(store=store, name=name)) as queue:
            queue.recover()  # Or a dead worker's task would show as running.
            yield queue
    except (UsageError, StoreError, OSError) as error:
        typer.echo(_harmless(str(error)), err=True)
        raise typer.Exit(1) from error


def _find(queue: Queue, task_id: str) -> Delegation:
    if task := queue.get(task_id):
        return task
    raise UsageError(f"No task has the id {task_id!r}. `whoknows queue list` shows those there are.")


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
    outcome = [task.status, task.reason or ""]
    return [task.task_id[:12], *outcome, task.source, task.target, str(task.attempts), _time(task.updated_at)]


def _report(task: Delegation, as_json: bool) -> None:
    if as_json:
        _print_json(task.redacted())
    else:
        _print_table([_row(task)[:3]])


def _report_count(verb: str, count: int, as_json: bool) -> None:
    typer.echo(json.dumps({verb: count}) if as_json else f"{verb.title()} {count} task{'s' * (count != 1)}.")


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
            typer.echo(f"\n{heading}:", err=err)
            for line in str(text).split("\n"):
                typer.echo(f"  | {_harmless(line)}", err=err)


def _harmless(text: str) -> str:
    """`text` with whatever could steer a terminal spelled out."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).isoformat(" ", "seconds")
