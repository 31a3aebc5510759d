"""A site's `queries.csv`. A person answers in it, through a spreadsheet or the labelling page."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from fl_al.data.labels import loosely, some_of
from fl_al.data.table import read_table
from fl_al.errors import BadInput
from fl_al.files import write_atomically
from fl_al.tables import as_text, to_csv

SKIPPED = -1
PICTURES = "waiting"
HEADER = "round", "id", "label"


class Entry(NamedTuple):
    """`label` is a class, `SKIPPED`, or None while the query waits."""

    round: int
    id: str
    label: int | None


class Sheet:
    def __init__(self, folder: Path, classes: Sequence[str]) -> None:
        self.path, self.classes = folder / "queries.csv", classes
        self.lock = FileLock(folder / ".queries.lock")
        self.skip = "(skip)" if "skip" in map(loosely, classes) else "skip"
        self.names = {None: "", SKIPPED: self.skip} | dict(enumerate(classes))

    def image_path(self, id: str) -> Path:
        """Where a waiting record's picture is: named by its id, if that makes a plain name."""
        name = re.sub(r"[^\w.-]", "_", id, flags=re.ASCII).lstrip(".")[-100:]
        if name != id:
            name += f"-{hashlib.sha256(id.encode()).hexdigest()[:8]}"
        return self.path.with_name(PICTURES) / f"{name}.png"

    def __len__(self) -> int:
        return len(read_table(self.path)) if self.path.exists() else 0

    def answers(self, ids: Iterable[str]) -> dict[str, int]:
        """The labels that the file gives for these records, however its rows were sorted."""
        if not self.path.exists():
            return {}
        records, labels = _spellings({id: id for id in ids}), self._labels()
        answers: dict[str, int] = {}
        for row in read_table(self.path):
            where = f"{self.path}, line {row.line}"
            if not row.label:
                continue
            id, label = _look_up(records, row.file), _look_up(labels, row.label)
            if id is None:
                raise BadInput(f"{where}: {row.file!r} is not a record that was asked about")
            if label is None:
                choices = some_of(self.classes)
                raise BadInput(f"{where}: {row.label!r} is not {self.skip} or a class ({choices})")
            if answers.setdefault(id, label) != label:
                raise BadInput(f"{where}: {id!r} has another label on an earlier line")
        return answers

    def write(self, entries: Iterable[Entry], *, by_hand: bool) -> None:
        """A file that people edit may hold the only copy of their work, so is handled with care."""
        table = to_csv(
            [HEADER, *((entry.round, entry.id, self.names[entry.label]) for entry in entries)]
        )
        old = self.path.read_bytes() if by_hand and self.path.exists() else b""
        if old and re.findall(rb"\w+", old.splitlines()[0]) != [name.encode() for name in HEADER]:
            copy = f"queries-{hashlib.sha256(old).hexdigest()[:8]}.csv"
            write_atomically(self.path.with_name(copy), old)  # keeps their own columns
        # Excel reads a file as UTF-8 only if it starts with this mark.
        mark = "\ufeff" if by_hand and not table.isascii() else ""
        write_atomically(self.path, mark + table, durable=by_hand)

    def _labels(self) -> dict[str, int]:
        return _spellings({self.skip: SKIPPED} | {name: i for i, name in enumerate(self.classes)})


def _spellings[V](values: dict[str, V]) -> dict[str, V]:
    """Each value by its name, and by any looser spelling that fits that name alone."""
    loose: dict[str, list[V]] = {}
    for name, value in values.items():
        # A spreadsheet may drop our apostrophe, or a number's leading zeros.
        for spelling in {loosely(name), loosely(str(as_text(name))), loosely(name).lstrip("0")}:
            loose.setdefault(spelling, []).append(value)
    return {name: found[0] for name, found in loose.items() if len(found) == 1} | values


def _look_up[V](spellings: dict[str, V], text: str) -> V | None:
    return spellings.get(text, spellings.get(loosely(text)))
