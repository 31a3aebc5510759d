"""A CSV of records, as people type it and spreadsheets save it."""

import csv
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

from fl_al.data.headings import find_fields, plain
from fl_al.data.labels import as_text, loosely, some_of
from fl_al.data.limits import MAX_ROWS, check_limit
from fl_al.data.raw import Wanted, group_by_split
from fl_al.errors import BadInput

DELIMITERS = ",;\t|"
HEADER_WITHIN = 50
BLANKS = ("na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "-", "?")
FAILED_FORMULA = re.compile(r"#[A-Z/0]+[!?]|-?inf")
NUMBER = re.compile(r"-?\d+([.,]\d{1,2}|(\.\d+)?e[+-]\d\d?)?")


class Row(NamedTuple):
    line: int
    file: str
    label: str
    site: str
    patient: str
    split: str


class Header(NamedTuple):
    line: int
    delimiter: str
    cells: list[str]
    columns: dict[str, int]


def lists_records(path: Path) -> bool:
    """False for a CSV about something else, which may lie among the images."""
    return bool({"file", "label"} & find_header(path).columns.keys())


def tables_by_split(root: Path, tables: Sequence[str], wanted: Wanted) -> dict[str, str]:
    if len(tables) == 1:
        return {"train": tables[0]}
    groups = wanted.among(group_by_split(tables))
    if crowded := [group for group in groups.values() if len(group) > 1]:
        raise BadInput(f"{root}: holds {some_of(crowded[0])}; give the path of one of them")
    return {name: table for name, (table,) in groups.items()}


def read_table(path: Path) -> list[Row]:
    """A list of files and their labels."""
    return read_rows(path, find_header(path), Wanted(), named=True)


def read_rows(path: Path, header: Header, wanted: Wanted, named: bool) -> list[Row]:
    """Each row must name a file if `named`."""
    if wanted.to_predict:
        header = header._replace(columns={f: at for f, at in header.columns.items() if f == "file"})
    _check_header(path, header, named, labelled=not (wanted.to_predict or wanted.columns))
    rows = []
    for line, cells in lines(path, header):
        if any(cells[len(header.cells) :]):
            raise BadInput(
                f"{path}, line {line}: has {len(cells)} cells under {len(header.cells)} headings; "
                f"put quotes around a value that holds {header.delimiter!r}"
            )
        cell = {field: cells[at] for field, at in header.columns.items() if at < len(cells)}
        if named and not cell.get("file"):
            raise BadInput(f"{path}, line {line}: names no file")
        values = [_value(cell.get(field, "")) for field in ("label", "site", "patient", "split")]
        if failed := next(filter(FAILED_FORMULA.fullmatch, values), None):
            raise BadInput(f"{path}, line {line}: holds {failed}, the result of a failed formula")
        rows.append(Row(line, cell.get("file", ""), *values))
        check_limit(path, len(rows), MAX_ROWS, "rows or more")
    return rows


@contextmanager
def _open(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield file
    except UnicodeDecodeError, csv.Error:
        raise BadInput(f"{path}: is not a table in UTF-8; save it as CSV UTF-8") from None


def find_header(path: Path, features: Sequence[str] = ()) -> Header:
    """The early line with the most known headings, since a title may stand above it."""
    with _open(path) as file:
        candidates = [
            Header(line, delimiter, list(map(as_text, cells)), find_fields(cells, features))
            for line, text in enumerate(islice(file, HEADER_WITHIN), 1)
            for delimiter in DELIMITERS
            for cells in csv.reader([text], delimiter=delimiter, skipinitialspace=True)
        ]
    names = set(features)

    def rank(header: Header) -> tuple[int, int]:
        return len(header.columns) + len(names.intersection(header.cells)), len(header.cells)

    return max(candidates, key=rank, default=Header(0, ",", [], {}))


def _check_header(path: Path, header: Header, named: bool, labelled: bool) -> None:
    headings = [heading for heading in map(plain, header.cells) if heading]
    found = some_of(filter(None, map(as_text, header.cells))) or "nothing"
    if named and "file" not in header.columns:
        raise BadInput(f"{path}: needs a `file` column, and its header has {found}")
    # A column that nobody reads may well hold the labels.
    if labelled and "label" not in header.columns and len(headings) > len(header.columns):
        raise BadInput(f"{path}: needs a `label` column, and its header has {found}")
    for at in header.columns.values():
        if headings.count(plain(header.cells[at])) > 1:
            raise BadInput(f"{path}: two columns are headed {header.cells[at]!r}")


def lines(path: Path, header: Header) -> Generator[tuple[int, list[str]]]:
    """The rows that hold anything. Files that were joined repeat their header."""
    with _open(path) as file:
        below = islice(file, header.line, None)
        reader = csv.reader(below, delimiter=header.delimiter, skipinitialspace=True, strict=True)
        line = header.line + 1
        try:
            for row in reader:
                cells = [cell.strip() for cell in row]
                if any(cells) and cells != header.cells:
                    yield line, cells
                line = header.line + reader.line_num + 1
        except csv.Error as error:
            raise BadInput(f"{path}, line {line}: has a stray quote ({error})") from None


def _value(cell: str) -> str:
    """A whole number has one spelling: pandas writes `3.0` in a column that has gaps."""
    text = loosely(cell)
    if text in BLANKS:
        return ""
    # Plain digits stay as typed, since `01` may be a name.
    if NUMBER.fullmatch(text) and not re.fullmatch("[0-9]+", cell):
        return as_text(float(text.replace(",", ".")))
    return as_text(cell.strip("\0"))
