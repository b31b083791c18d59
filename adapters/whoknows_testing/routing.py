"""`whoknows check` as an assertion."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from whoknows import Member
from whoknows_cli.commands.checking import Cases, Report, run_check


def assert_routes(
    cases: Cases,
    *,
    store: str | os.PathLike[str] | None = None,
    name: str | None = None,
    members: Mapping[str, str] | Iterable[Member] | None = None,
    max_wrong: float = 0,
    max_unsure: float | None = None,
    **options: Any,
) -> Report:
    """Assert that a stored team sends requests to the expected members. The team learns nothing.

    Args:
        cases: The expected member by request, or a file in any format that `whoknows replay` reads.
        store: Where the team is. By default, the test's own store.
        name: The team's name, if the store has several.
        members: Used in place of the stored ones.
        max_wrong: The share of requests that may go to another member.
        max_unsure: The share that may need the selector. By default, all but one request may.
        options: The router's `prompt`, a table's `columns`, and arguments of `Team` such as `tolerance`.
            With no `prompt`, the team is checked under the prompt and model that it last ran with.
            For a team that is deployed frozen, and so tries nobody after poor ratings, pass `preview=False`.

    Returns:
        A report, whose `results` have each `request`, with the members `expected` and `chosen`.

    Raises:
        AssertionError: A limit was passed. The message lists the requests that were not right.
        UsageError: There is no such team, or a case cannot be read or names no member of it.
    """
    __tracebackhide__ = True
    report = run_check(cases, store=store, name=name, members=members, **options)
    if failures := report.failures(max_wrong, max_unsure):
        missed = [str(result) for result in report.results if result.verdict != "right"]
        raise AssertionError("\n".join([*failures, str(report), *sorted(missed, reverse=True)]))
    return report
