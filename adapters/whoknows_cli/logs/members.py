"""Reads a file of members, and matches the names in a log to them."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml

from whoknows import Member, UsageError
from whoknows.adapting import fold_case
from whoknows_cli.logs.files import LARGEST_DOCUMENT, open_text, parse_json

_PLACEHOLDER = re.compile(r"\{\w+\}")


def read_members(path: Path) -> tuple[Member, ...]:
    """Read descriptions by name, CrewAI's agents.yaml or semantic-router's routes, as JSON or YAML.

    Of an agent, the `role` and `goal` are used, and a role such as `{topic} Researcher` matches any filled-in
    form. Of a route, the `name`, the `description`, and the `utterances` as examples.

    Raises:
        UsageError: The file is none of these, or two names clash.
    """
    with open_text(path) as file:
        text = file.read(LARGEST_DOCUMENT)
    if path.suffix.lower() == ".json" or text.lstrip().startswith(("{", "[")):
        documents = [document for _, document in parse_json(text, path)]
    else:
        try:
            documents = [yaml.load(text, _TextLoader)]
        except (yaml.YAMLError, RecursionError) as error:
            raise UsageError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    try:
        return members_in(documents[0] if len(documents) == 1 else documents)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error


class _TextLoader(yaml.SafeLoader):
    """Keeps `no` and `1.10` as the text that they are, and refuses a key that is given twice."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        start: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for start, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value if key.value != "<<"]
        if twice := [key for key in keys if keys.count(key) > 1]:
            raise yaml.YAMLError(f"{twice[0]!r} is given twice")
        return super().construct_mapping(node, deep)


def members_in(document: Any) -> tuple[Member, ...]:
    """The members that a parsed file describes. Raises `UsageError`."""
    if isinstance(document, dict) and _is_router(document):
        document = list({str(route.get("name")): route for route in _routes(document)}.values())
    if isinstance(document, dict):
        return Member.roster(_member(name, each) for name, each in document.items())
    if isinstance(document, list) and all(isinstance(each, dict | str) for each in document):
        return Member.roster(
            Member(each) if isinstance(each, str) else _member(None, each) for each in document
        )
    raise UsageError('expected descriptions by name, such as {"billing": "Invoices"}.')


def _is_router(document: dict[str, Any]) -> bool:
    return any(isinstance(document.get(key, ""), list | None) for key in ("routes", "routers"))


def _routes(router: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Those of a saved semantic-router, which may be made of other routers."""
    routes, inner = router.get("routes") or [], router.get("routers") or []
    if not (routes or inner) or not all(isinstance(each, dict) for each in (*routes, *inner)):
        raise UsageError("this router lists no routes. One with a remote index keeps them there.")
    yield from routes
    for each in inner:
        yield from _routes(each)


def _member(key: Any, fields: Any) -> Member:
    if not isinstance(fields, dict):
        return Member(key, "" if fields is None else fields)
    # As the CrewAI adapter does: the role on one line, before any inputs are filled in, and the goal.
    role = fields.get("role")
    name = " ".join(role.split()) if isinstance(role, str) else fields.get("name", key)
    return Member(
        name,
        fields.get("description") or fields.get("goal") or "",
        examples=fields.get("examples") or fields.get("utterances") or (),
        tools=fields.get("tools") or (),
    )


@lru_cache(maxsize=4096)
def spelling(name: str) -> str:
    """What stays the same when a name is typed by hand, quoted by a model, or made part of a tool's."""
    return re.sub(r"""[\s_"'\[\]-]+""", "", fold_case(name)).rstrip(".,;:") or name


class Names:
    """Finds the member for a name as a log has it."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = dict.fromkeys(names)
        self._spellings = {spelling(name): name for name in self._names}
        # CrewAI fills its inputs into a role such as "{topic} Researcher".
        self._templates = {
            name: re.compile(".*".join(map(re.escape, map(spelling, _PLACEHOLDER.split(name)))))
            for name in self._names
            if _PLACEHOLDER.search(name)
        }

    @staticmethod
    @lru_cache(maxsize=16)
    def of(members: tuple[Member, ...]) -> "Names":
        return Names(member.name for member in members)

    def __bool__(self) -> bool:
        return bool(self._names)

    def find(self, name: str | None) -> str | None:
        if name is None or name in self._names:
            return name
        fitting = (each for each, template in self._templates.items() if template.fullmatch(spelling(name)))
        return self._spellings.get(spelling(name)) or max(fitting, key=len, default=None)
