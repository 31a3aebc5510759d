"""The sites' own files in a simulated run, read back. None of this is covered by ε."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean

import numpy as np
from msgspec import Struct

from fl_al.labelling.desk import ASKED_FILE, Desk
from fl_al.reports.public import read_rows

type Curve = dict[int, float]
"""Values by round."""


class Diagnosis(Struct, frozen=True):
    """`move` is a sample of the local weights less the global ones."""

    round: int
    move: str
    loss: str = "nan"
    entropy: str = "nan"


class Pick(Struct, frozen=True):
    """`id` and `label` are as in the file, which may guard them with an apostrophe."""

    round: int
    id: str
    label: str = ""


@dataclass(frozen=True)
class PrivateRun:
    folder: Path

    @cached_property
    def sites(self) -> list[int]:
        homes = (path.parent.name for path in self.folder.glob("sites/*/diagnostics.csv"))
        return sorted(int(name) for name in homes if name.isdecimal())

    @cached_property
    def _diagnoses(self) -> dict[int, list[Diagnosis]]:
        return {
            site: read_rows(self.folder / f"sites/{site}/diagnostics.csv", Diagnosis)
            for site in self.sites
        }

    def picks(self, site: int, classes: Sequence[str]) -> list[Pick]:
        if (self.folder / f"sites/{site}" / ASKED_FILE).exists():  # a person has edited the CSV
            desk = Desk.at(self.folder / f"sites/{site}", classes)
            return [Pick(e.round, e.id, desk.sheet.names[e.label]) for e in desk.asked()]
        return [
            Pick(pick.round, pick.id.removeprefix("'"), pick.label.removeprefix("'"))
            for pick in read_rows(self.folder / f"sites/{site}/queries.csv", Pick)
        ]

    def curve(self, site: int, column: str) -> Curve:
        """`column` is `loss` or `entropy`."""
        return _finite({row.round: float(getattr(row, column)) for row in self._diagnoses[site]})

    def mean(self, column: str) -> Curve:
        return mean_curve(self.curve(site, column) for site in self.sites)

    @cached_property
    def variance(self) -> Curve:
        """Of a weight between the sites' local models, averaged over the sampled weights."""
        moves = defaultdict(list)
        for rows in self._diagnoses.values():
            for row in rows:
                moves[row.round].append(np.array(row.move.split(), dtype=float))
        spread = {r: np.var(each, axis=0).mean() for r, each in moves.items() if len(each) > 1}
        return _finite(spread)


def mean_curve(curves: Iterable[Curve]) -> Curve:
    values = defaultdict(list)
    for curve in curves:
        for round, value in curve.items():
            values[round].append(value)
    return {round: fmean(values[round]) for round in sorted(values)}


def _finite(curve: Curve) -> Curve:
    return {round: float(curve[round]) for round in sorted(curve) if math.isfinite(curve[round])}
