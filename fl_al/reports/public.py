"""The public files of a run folder, read back. Nothing here opens `sites/`."""

import csv
import tomllib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from fl_al.config import Config, parse
from fl_al.errors import BadInput
from fl_al.job import JOB_FILE, open_job
from fl_al.privacy.accountant import Release


class Round(Struct, frozen=True):
    round: int
    labels: int
    accuracy: float | None = None
    balanced_accuracy: float | None = None
    epsilon: float | None = None


class ClassScore(Struct, frozen=True):
    records: int
    sensitivity: float | None = None
    specificity: float | None = None
    auroc: float | None = None


class _Ledger(Struct):
    releases: list[Release]


class _Privacy(Struct):
    sites: dict[str, msgspec.Raw]


@dataclass(frozen=True)
class PublicRun:
    folder: Path

    @cached_property
    def summary(self) -> dict[str, Any]:
        return _decode(self.folder / "summary.json", dict[str, Any])

    @cached_property
    def config(self) -> Config:
        path = self.folder / "config.toml"
        try:
            return parse(tomllib.loads(path.read_text("utf-8")))
        except (ValueError, BadInput) as error:
            raise BadInput(f"{path} is damaged: {error}") from None

    @cached_property
    def rounds(self) -> list[Round]:
        return read_rows(self.folder / "rounds.csv", Round)

    @cached_property
    def classes(self) -> list[ClassScore]:
        """In the order of `config.classes`. Empty before the end, or with no test set."""
        return read_rows(self.folder / "classes.csv", ClassScore)

    @cached_property
    def releases(self) -> list[Release]:
        """The plan, which is the same for every site."""
        ledger = _decode(self.folder / "privacy.json", _Privacy).sites["0"]
        return msgspec.json.decode(ledger, type=_Ledger).releases

    @cached_property
    def simulated(self) -> bool:
        """A comparison's arms, which are all simulated, have their job elsewhere."""
        return not (self.folder / JOB_FILE).exists() or open_job(self.folder).simulated

    @property
    def progress_unit(self) -> str:
        """The column to draw curves against: labels, unless all are there from the start."""
        return "labels" if self.config.queries_per_round else "round"

    @property
    def is_done(self) -> bool:
        return self.summary["status"] == "done"


def read_rows[T](path: Path, kind: type[T]) -> list[T]:
    """A CSV file's rows, or none if it is not there yet. Empty cells take their defaults."""
    if not path.exists():
        return []
    with path.open(encoding="utf-8", newline="") as file:
        try:
            rows = [{k: v for k, v in row.items() if v} for row in csv.DictReader(file)]
            return [msgspec.convert(row, kind, strict=False) for row in rows]
        except (ValueError, csv.Error, msgspec.ValidationError) as error:
            raise BadInput(f"{path} is damaged: {error}") from None


def _decode[T](path: Path, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except msgspec.DecodeError as error:
        raise BadInput(f"{path} is damaged: {error}") from None
