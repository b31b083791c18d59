"""Writes docs/api.md from the docstrings. It reads the source, so no framework need be installed."""

import re
from collections.abc import Iterator
from pathlib import Path

import griffe

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "api.md"
MODULES = (
    "whoknows",
    "whoknows.queue",
    "whoknows.delegation",
    "whoknows.mechanisms",
    "whoknows.inspection",
    "whoknows.maintenance",
    "whoknows.adapting",
    "whoknows_langgraph",
    "whoknows_autogen",
    "whoknows_autogen_classic",
    "whoknows_agent_framework",
    "whoknows_crewai",
    "whoknows_openai_agents",
    "whoknows_adk",
    "whoknows_otel",
    "whoknows_testing",
)
OPENING = """# API reference

This page lists every public name, by the module that you import it from. [The hooks](hooks.md) and
[the commands](commands.md) have pages of their own. It is made from the docstrings by `make reference`."""

# Users are handed these, and do not make them.
_HANDED_OUT = {"Budget", "FakeClock", "Question", "SelectionFunc", "SpeakerSelection"}
_WIDTH = 100


def public_names() -> dict[str, dict[str, griffe.Object]]:
    """What each public module exports, by name."""
    loader = griffe.GriffeLoader(search_paths=[ROOT / "core", ROOT / "adapters"], allow_inspection=False)
    for package in dict.fromkeys(module.partition(".")[0] for module in MODULES):
        loader.load(package, try_relative_path=False)
    modules = {name: loader.modules_collection[name] for name in MODULES}
    return {
        path: {name: _defined(module[name]) for name in map(str, module.exports)}
        for path, module in modules.items()
    }


def methods(owner: griffe.Object) -> list[griffe.Object]:
    """The methods and properties that users call. Hooks are called by whoknows."""
    return [
        each
        for each in _members(owner)
        if "property" in each.labels
        or (each.is_function and not any("hookimpl" in str(mark.value) for mark in each.decorators))
    ]


def render() -> str:
    """The whole page."""
    exports = public_names()
    contents = "\n".join(f"- [`{module}`](#{module.replace('.', '')})" for module in exports)
    parts = [OPENING, contents]
    for module, names in exports.items():
        parts.append(f"## `{module}`")
        for name, each in names.items():
            parts += _entry(name, each, "###")
    return "\n\n".join(parts) + "\n"


def _defined(name: griffe.Object | griffe.Alias) -> griffe.Object:
    return name.final_target if name.is_alias else name


def _members(owner: griffe.Object) -> list[griffe.Object]:
    found = owner.all_members if owner.is_class else {}
    return [
        _defined(each) for name, each in found.items() if not name.startswith("_") and not each.is_imported
    ]


def _entry(name: str, thing: griffe.Object, heading: str) -> Iterator[str]:
    yield f"{heading} `{name}`"
    if signature := _signature(thing):
        yield f"```py\n{signature}\n```"
    yield from _sections(thing)
    called = methods(thing)
    fields = [
        each for each in _members(thing) if each.is_attribute and each not in called and _is_declared(each)
    ]
    if fields:
        yield "\n".join(
            _item(_field(each), each.docstring.value if each.docstring else "") for each in fields
        )
    for each in called:
        yield from _entry(f"{name}.{each.name}", each, "####")


def _signature(thing: griffe.Object) -> str:
    if thing.is_attribute:
        return f"{thing.name}: {thing.annotation}" if thing.annotation else f"{thing.name} = {thing.value}"
    if thing.is_function:
        keyword = "async def" if "async" in thing.labels else "def"
        return _call(f"{keyword} {thing.name}", thing.parameters, f" -> {thing.returns}")
    if thing.name in _HANDED_OUT or not thing.parameters:
        return f"class {thing.name}({', '.join(map(str, thing.bases))})" if thing.bases else ""
    return _call(f"class {thing.name}", thing.parameters, "")


def _call(start: str, parameters: griffe.Parameters, end: str) -> str:
    kinds, shown = griffe.ParameterKind, []
    for each in parameters:
        if each.name in ("self", "cls") or each.name.startswith("_"):
            continue
        stars = {kinds.var_positional: "*", kinds.var_keyword: "**"}.get(each.kind, "")
        if each.kind is kinds.keyword_only and not any(text.startswith("*") for text in shown):
            shown.append("*")
        default = "" if stars or each.default is None else f" = {each.default}"
        shown.append(f"{stars}{each.name}: {each.annotation}{default}")
    if len(line := f"{start}({', '.join(shown)}){end}") <= _WIDTH:
        return line
    return "\n".join([f"{start}(", *(f"    {each}," for each in shown), f"){end}"])


def _sections(thing: griffe.Object) -> Iterator[str]:
    options = {"warnings": False, "returns_multiple_items": False, "returns_named_value": False}
    for section in thing.docstring.parse("google", **options) if thing.docstring else ():
        match section.kind.value:
            case "text":
                yield _escaped(section.value)
            case "parameters":
                yield "Arguments:\n\n" + "\n".join(_item(p.name, p.description) for p in section.value)
            case "raises":
                yield "Raises:\n\n" + "\n".join(_item(e.annotation, e.description) for e in section.value)
            case "returns":
                yield f"Returns: {_escaped(section.value[0].description)}"
            case other:
                raise ValueError(f"The docstring of {thing.path} has a section of an unknown kind: {other}.")


def _is_declared(attribute: griffe.Object) -> bool:
    """False for what `__init__` assigns without a word."""
    return bool(attribute.docstring or attribute.annotation or "class-attribute" in attribute.labels)


def _field(attribute: griffe.Object) -> str:
    return f"{attribute.name}: {attribute.annotation}" if attribute.annotation else attribute.name


def _item(name: object, description: str) -> str:
    return f"- `{name}`" + (f": {_escaped(' '.join(description.split()))}" if description else "")


def _escaped(text: str) -> str:
    """Outside code, Markdown would take `<` for the start of a tag."""
    return re.sub(r"(`[^`]*`)|<", lambda found: found[1] or "&lt;", text)


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
