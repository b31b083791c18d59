"""Turns a file of JSON, JSON Lines or CSV into records, each with the place that it came from."""

import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from whoknows import UsageError

LARGEST_DOCUMENT = 256 * 2**20
"""In characters, of one line or of a JSON document that spans lines."""

Record = tuple[str, Any]
"""A file and line, for messages, and what stands there."""

_DELIMITERS = ",;\t|"
_TITLE_LINES = 20
_BLANK = re.compile(r"\s*")
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or an Excel workbook. Unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Save the sheet as CSV",
    b"PAR1": "a Parquet file. Export it as JSON Lines or CSV",
    b"\x80": "a pickle, which could run code when it is read. Save it as JSON",
}


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open a file that may be gzipped, and is UTF-8 or has a byte-order mark. Raises `UsageError`."""
    try:
        with path.open("rb") as stored:
            raw = gzip.GzipFile(fileobj=stored) if stored.peek(2).startswith(b"\x1f\x8b") else stored
            start = raw.peek(4)[:4]
            if kind := next((kind for magic, kind in _NOT_TEXT.items() if start.startswith(magic)), None):
                raise UsageError(f"{path} is {kind}.")
            yield io.TextIOWrapper(raw, json.detect_encoding(start), newline="")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UsageError(f"{path} is not a whole gzip file: {error}.") from error
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 20, 0) : error.end + 20].decode(errors="replace")
        raise UsageError(
            f'{path} is not UTF-8 text, near {near!r}. Save it as UTF-8, which Excel calls "CSV UTF-8".'
        ) from error
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from error


def read_records(path: Path, is_header: Callable[[Sequence[str]], bool]) -> Iterator[Record]:
    """Each JSON document in the file or, for a table, each row below the one that `is_header`.

    Raises:
        UsageError: The file is neither. The message has the line and the cause.
    """
    with open_text(path) as file:
        lines = _lines(file, path)
        opening = list(islice(lines, _TITLE_LINES))
        is_json = "".join(opening).lstrip().startswith(("{", "[")) or ".json" in path.name.lower()
        if is_json:
            yield from _documents(chain(opening, lines), path)
        elif "".join(opening).strip():
            yield from _rows(opening, lines, path, is_header)


def parse_json(text: str, path: Path, line: int = 1) -> Iterator[Record]:
    """The documents that follow each other in `text`, which starts on that `line` of the file."""
    decoder, start, end = json.JSONDecoder(object_pairs_hook=_without_repeats), 0, 0
    first_line, text = line, text.rstrip()
    while end < len(text):
        previous, start = start, _BLANK.match(text, end).end()  # type: ignore[union-attr]
        line += text.count("\n", previous, start)
        try:
            document, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            hint = " Write it with json.dump, not print." if text.startswith("'", error.pos) else ""
            raise UsageError(
                f"{path}, line {first_line + error.lineno - 1}: "
                f"not valid JSON at column {error.colno}: {error.msg}.{hint}"
            ) from error
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{path}, line {line}: {error}.") from error
        yield f"{path}, line {line}", document


def _lines(file: TextIO, path: Path) -> Iterator[str]:
    for number, line in enumerate(iter(partial(file.readline, LARGEST_DOCUMENT + 1), ""), 1):
        if len(line) > LARGEST_DOCUMENT:
            raise _too_large(path, number)
        yield line


def _documents(lines: Iterator[str], path: Path) -> Iterator[Record]:
    """Line by line, unless the first document does not end on its line."""
    is_first = True
    for number, line in enumerate(lines, 1):
        try:
            records = list(parse_json(line, path, number))
        except UsageError:
            if not is_first:
                raise
            yield from parse_json(_joined(chain([line], lines), path, number), path, number)
            return
        is_first = is_first and not records
        yield from records


def _joined(lines: Iterable[str], path: Path, number: int) -> str:
    text = io.StringIO()
    for line in lines:
        if text.tell() + text.write(line) > LARGEST_DOCUMENT:
            raise _too_large(path, number)
    return text.getvalue()


def _too_large(path: Path, line: int) -> UsageError:
    return UsageError(
        f"{path}, line {line}: more than {LARGEST_DOCUMENT >> 20} MB in one piece. Save it as JSON Lines."
    )


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    fields: dict[str, object] = {}
    for key, value in pairs:
        if key in fields and fields[key] != value:
            raise ValueError(f"{key!r} is given twice")
        fields[key] = value
    return fields


def _rows(
    opening: list[str], rest: Iterator[str], path: Path, is_header: Callable[[Sequence[str]], bool]
) -> Iterator[Record]:
    """The delimiter is the one by which a header can be read."""
    csv.field_size_limit(LARGEST_DOCUMENT)
    splits = (
        (skipped, delimiter, _cells(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])))
        for skipped, line in enumerate(opening)
        for delimiter in _DELIMITERS
    )
    if not (found := next((split for split in splits if is_header(split[2])), None)):
        raise UsageError(
            f"{path} is not JSON, and has no header that names a column of requests and one of members. "
            f"It starts with {''.join(opening).strip().splitlines()[0]!r:.100}. "
            "Name the two columns `request` and `member`, or pass --columns REQUEST,MEMBER."
        )
    skipped, delimiter, header = found
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise UsageError(f"{path}, line {skipped + 1}: the column {twice[0]!r} is given twice.")
    lines = chain(opening[skipped + 1 :], rest)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        where = f"{path}, line {skipped + reader.line_num + 2}"
        try:
            cells = _cells(next(reader))
        except StopIteration:
            return
        except csv.Error as error:
            raise UsageError(f"{where}: a cell's quotes do not match ({error}).") from error
        if any(cells[len(header) :]):
            raise UsageError(f"{where}: more cells than columns. Put quotes round a text with {delimiter!r}.")
        if any(cells) and cells != header:
            yield where, dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))


def _cells(row: list[str]) -> list[str]:
    return [cell.strip() for cell in row]
