"""What every format's reader gives: labels as text, and images not yet decoded."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from fl_al.errors import BadInput

type RawImage = np.ndarray | bytes | str
"""Pixels [H, W] or [H, W, C], the content of an image file, its path, or a row of features."""

SPLITS = ("train", "test")
SPLIT_NAMES = {
    "train": "train",
    "training": "train",
    "test": "test",
    "testing": "test",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
}


@dataclass(frozen=True)
class RawSplit:
    images: Callable[[], Iterable[RawImage]]
    """Starts a pass over the images, so that no more than a few are in memory."""
    labels: Sequence[str]
    """Empty text where a label is missing."""
    where: Callable[[int], str]
    """Names a row, for a message."""
    sites: Sequence[str] | None = None
    patients: Sequence[str] | None = None
    ids: Sequence[str] | None = None
    """None numbers the rows."""
    classes: tuple[str, ...] = ()
    """The class names in order, where the format states them."""
    columns: tuple[str, ...] = ()
    """The names of the features, where records are rows of numbers."""

    def __len__(self) -> int:
        return len(self.labels)

    def divided(self, names: Sequence[str]) -> dict[str, RawSplit]:
        """By the split that each row names. Rows keep their ids."""
        rows: dict[str, list[int]] = {}
        for row, name in enumerate(names):
            rows.setdefault(split_named(name, self.where(row)), []).append(row)
        return {name: self._only(part) for name, part in rows.items()} or {"train": self}

    def _only(self, rows: Sequence[int]) -> RawSplit:
        kept = set(rows)

        def among(column: Sequence[str] | None) -> list[str]:
            return [column[row] for row in rows] if column else []

        return replace(
            self,
            images=lambda: (image for row, image in enumerate(self.images()) if row in kept),
            labels=among(self.labels),
            sites=among(self.sites),
            patients=among(self.patients),
            ids=among(self.ids) or list(map(str, rows)),
            where=lambda row: self.where(rows[row]),
        )


@dataclass(frozen=True)
class Wanted:
    """What the caller knows already, and what it reads for."""

    classes: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    to_predict: bool = False
    """Every split, and nothing of a record but its content and its id."""
    lenient: bool = False

    def among[T](self, splits: Mapping[str, T]) -> dict[str, T]:
        """To learn: one split or two. A validation split stands in for an absent test split."""
        if self.to_predict:
            return dict(splits)
        names = "train", "test" if splits.get("test") else "validation"
        return {name: splits[name] for name in names if name in splits}


def split_named(name: str, where: str) -> str:
    if (split := SPLIT_NAMES.get(name.lower() or "train")) is None:
        raise BadInput(f"{where}: the split {name!r} is not train, test or validation")
    return split


def group_by_split(files: Iterable[str]) -> dict[str, list[str]]:
    """By the last split that a path names, as in `test-00000.parquet` or `train/labels.csv`.

    Files that name none are for training, unless others say that they are.
    """
    splits: dict[str, list[str]] = {}
    for file in files:
        words = reversed(re.findall("[a-z]+", file.lower()))
        name = next((SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES), "")
        splits.setdefault(name, []).append(file)
    if unnamed := splits.pop("", None):
        splits.setdefault("train", unnamed)
    return splits


def not_a_number(where: str, column: str, cell: str) -> BadInput:
    fault = f"holds {cell[:40]!r}, which is not a finite number" if cell else "is empty"
    return BadInput(
        f"{where}: column {column!r} {fault}; put a number there, or list the columns to use "
        "in `columns`"
    )


@contextmanager
def reading(where: object, kind: str) -> Iterator[None]:
    """Blames the file for whatever its library raises: decoders agree on no exception type."""
    try:
        yield
    except BadInput, MemoryError:
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise BadInput(f"{where}: not a readable {kind} ({cause or 'it ends early'})") from error
