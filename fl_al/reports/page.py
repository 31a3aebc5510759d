"""What a page is made of. All text is plain: `html.py` escapes it."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fl_al.pictures import to_png

PICTURE_SIZE = 56


@dataclass(frozen=True)
class Figure:
    """`name` is the stem of its file, and `svg` comes from `charts`."""

    name: str
    title: str
    svg: str
    caption: str = ""


@dataclass(frozen=True)
class Table:
    """`links`, if any, are relative paths, one for the first cell of each row."""

    caption: str
    header: list[str]
    rows: list[list[str]]
    links: Sequence[str] = ()
    folded: bool = False

    def __str__(self) -> str:
        lines = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        padded = ("  ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in lines)
        return "\n".join([self.caption, *padded])


@dataclass(frozen=True)
class Picture:
    png: str  # in base 64
    label: str
    about: str

    @classmethod
    def of(cls, pixels: np.ndarray, label: str, about: str) -> Picture:
        return cls(base64.b64encode(to_png(pixels, PICTURE_SIZE)).decode(), label, about)


@dataclass(frozen=True)
class Section:
    title: str
    lead: str = ""
    figures: Sequence[Figure] = ()
    tables: Sequence[Table] = ()
    galleries: dict[str, list[Picture]] = field(default_factory=dict)
    notes: Sequence[str] = ()

    def __bool__(self) -> bool:
        return any([self.figures, self.tables, self.galleries, self.notes])


@dataclass(frozen=True)
class Page:
    """`warnings` come before all else. `tiles` map a caption to the figure above it."""

    kind: str
    warnings: list[str]
    headline: str
    lead: str
    tiles: dict[str, str]
    sections: list[Section]

    @property
    def figures(self) -> list[Figure]:
        return [figure for section in self.sections for figure in section.figures]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"
