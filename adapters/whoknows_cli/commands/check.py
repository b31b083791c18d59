"""`whoknows check`: a routing test for CI."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from whoknows import UsageError
from whoknows_cli.commands.encoder import EncoderName, ready_encoder
from whoknows_cli.commands.options import AsJson, ColumnNames, MembersFile, Tolerance, split_columns
from whoknows_cli.commands.terminal import Store, harmless, plain_errors

if TYPE_CHECKING:
    from whoknows_cli.commands.checking import Result


def check(
    cases: Annotated[
        str, typer.Argument(help="Requests with their expected members, as `replay` reads them.")
    ],
    store: Store = None,
    name: Annotated[str | None, typer.Option(help="The team, if the store has several.")] = None,
    members: MembersFile = None,
    max_wrong: Annotated[
        float, typer.Option(min=0, max=1, help="The share that may go to another member.")
    ] = 0,
    max_unsure: Annotated[
        float | None,
        typer.Option(min=0, max=1, show_default="all but one", help="The share that may need the selector."),
    ] = None,
    baseline: Annotated[
        Path | None, typer.Option(help="An earlier run's --json. Only what differs from it is listed.")
    ] = None,
    tolerance: Tolerance = None,
    prompt: Annotated[
        str | None,
        typer.Option(show_default="the one that the team last ran under", help="Your router's prompt."),
    ] = None,
    encoder: EncoderName = None,
    columns: ColumnNames = None,
    as_json: AsJson = False,
) -> None:
    """Test that a stored team routes as expected. The status is 1 past a limit, and 2 if it cannot run."""
    from whoknows_cli.commands.checking import find_team, run_check
    from whoknows_cli.logs import read_members

    with plain_errors(status=2):
        before = _read_baseline(baseline) if baseline else {}
        roster = read_members(members) if members else ()
        name, _ = find_team(store, name, roster)
        report = run_check(
            cases,
            store=store,
            name=name,
            members=roster,
            prompt=prompt,
            columns=split_columns(columns),
            encoder=ready_encoder(encoder, store, name),
            tolerance=tolerance,
        )
    failures = report.failures(max_wrong, max_unsure)
    changed = [each for each in report.results if each.chosen != before.get(_key(each), each.expected)]
    if as_json:
        counts = {verdict: report.count(verdict) for verdict in ("right", "wrong", "unsure")}
        results = [asdict(each) for each in report.results]
        about = {"team": report.team, "as_last_run": report.as_last_run, "passed": not failures}
        typer.echo(json.dumps({**about, **counts, "results": results}))
    else:
        for each in sorted(changed, key=lambda each: each.verdict, reverse=True):
            was = f" (before: {before[_key(each)] or 'no choice'})" if _key(each) in before else ""
            typer.echo(harmless(f"{each}{was}"))
        for line in (str(report), *failures):
            typer.echo(harmless(line))
    raise typer.Exit(1 if failures else 0)


def _key(result: "Result") -> tuple[str, str]:
    return result.request, result.expected


def _read_baseline(path: Path) -> dict[tuple[str, str], str | None]:
    try:
        results = json.loads(path.read_bytes())["results"]
        return {(each["request"], each["expected"]): each["chosen"] for each in results}
    except (ValueError, LookupError, TypeError) as error:
        raise UsageError(f"{path} is not the output of `whoknows check --json`.") from error
