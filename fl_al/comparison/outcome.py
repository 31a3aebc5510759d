"""What a comparison's arms have given so far, read from their public files."""

import math
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from statistics import fmean

from fl_al.comparison.design import CEILING, JOBS, Design, Entry, Setting, load_design
from fl_al.comparison.statistics import Estimate, area, labels_to, paired
from fl_al.errors import BadInput
from fl_al.files import write_atomically
from fl_al.job import JOB_FILE, Job, open_job
from fl_al.privacy.accountant import epsilon
from fl_al.reports.public import PublicRun
from fl_al.tables import to_csv

MEASURES = ("accuracy", "balanced_accuracy", "area", "labels_to_target")

_SCOPE = attrgetter("unit", "holdout", "needs_holdout", "test_data")

type Rows = list[tuple[object, ...]]
"""A header, then the rows."""


@dataclass(frozen=True)
class Contender:
    """One selector, or the ceiling, in one setting. `runs` are its finished arms, by seed."""

    name: str
    runs: dict[int, PublicRun]
    target: float

    @cached_property
    def _labels_to_target(self) -> dict[int, int | None]:
        return {
            seed: labels_to(self.target, [row.labels for row in run.rounds], _accuracies(run))
            for seed, run in self.runs.items()
        }

    @property
    def reached(self) -> int:
        return sum(labels is not None for labels in self._labels_to_target.values())

    @property
    def epsilon(self) -> float | None:
        return self.first.summary["epsilon"]

    @property
    def first(self) -> PublicRun:
        return next(iter(self.runs.values()))

    def values(self, measure: str) -> dict[int, float]:
        """By seed. An arm that never reaches the target counts with all of its labels."""
        if measure == "labels_to_target":
            needed = self._labels_to_target
            return {seed: needed[seed] or run.rounds[-1].labels for seed, run in self.runs.items()}
        if measure == "area":
            return {seed: area(_accuracies(run)) for seed, run in self.runs.items()}
        return {seed: getattr(run.rounds[-1], measure) for seed, run in self.runs.items()}

    def estimate(self, measure: str) -> Estimate:
        return Estimate.of(list(self.values(measure).values()))

    def less(self, other: Contender, measure: str) -> Estimate | None:
        if measure == "labels_to_target" and not (self.reached or other.reached):
            return None
        return paired(self.values(measure), other.values(measure))


@dataclass(frozen=True)
class Contest:
    """The selectors of one setting, best first. `reference` is the one named first."""

    setting: Setting
    ranking: list[Contender]
    reference: Contender
    ceiling: Contender | None

    @property
    def title(self) -> str:
        return ", ".join(f"{key} = {value}" for key, value in self.setting)


@dataclass(frozen=True)
class Outcome:
    folder: Path

    @cached_property
    def design(self) -> Design:
        if design := load_design(self.folder):
            return design
        raise BadInput(f"{self.folder} holds no comparison")

    @cached_property
    def arms(self) -> dict[Entry, PublicRun]:
        """Those that exist, finished or not."""
        runs = {entry: PublicRun(self.folder / entry.folder) for entry in self.design.entries}
        return {entry: run for entry, run in runs.items() if (run.folder / "summary.json").exists()}

    @cached_property
    def contests(self) -> list[Contest]:
        """One for each setting in which a selector has finished an arm."""
        finished: dict[Setting, dict[str | None, dict[int, PublicRun]]] = {}
        for entry, run in self.arms.items():
            if run.is_done:
                runs = finished.setdefault(entry.setting, {}).setdefault(entry.selector, {})
                runs[entry.seed] = run
        contests = []
        for setting, by_name in finished.items():
            named = {name: by_name[name] for name in self.design.selectors if name in by_name}
            if named:
                target = self.design.target or _within_reach(named)
                field = [Contender(name, runs, target) for name, runs in named.items()]
                ranking = sorted(field, key=lambda each: -each.estimate("accuracy").mean)
                ceiling = Contender(CEILING, by_name[None], target) if None in by_name else None
                contests.append(Contest(setting, ranking, field[0], ceiling))
        return contests

    @property
    def unfinished(self) -> int:
        return len(self.design.entries) - sum(run.is_done for run in self.arms.values())

    @property
    def delta(self) -> float:
        return min((run.summary["delta"] for run in self.arms.values()), default=0.0)

    @cached_property
    def total_epsilon(self) -> float | None:
        """Of all arms' plans composed. None if any arm has no guarantee, or if they differ in
        the unit or in which records are public."""
        runs = self.arms.values()
        if not runs or any(run.summary["epsilon"] is None for run in runs):
            return None
        if len({_SCOPE(run.config) for run in runs}) > 1:
            return None
        paying = {arm.folder for job in saved_jobs(self.folder).values() for arm in job.paying}
        paid = (run for entry, run in self.arms.items() if entry.place in paying)
        return epsilon([release for run in paid for release in run.releases], self.delta)

    @property
    def swept_columns(self) -> list[str]:
        """`epsilon` is what was spent, so the swept key of that name needs another."""
        return [key + "_budget" * (key == "epsilon") for key in self.design.sweep]

    def curves(self) -> Rows:
        fields = "round", "labels", "accuracy", "balanced_accuracy", "epsilon"
        return [("selector", "seed", *fields, *self.swept_columns)] + [
            (
                entry.selector,
                entry.seed,
                *(getattr(row, f) for f in fields),
                *_values(entry.setting),
            )
            for entry, run in self.arms.items()
            for row in run.rounds
            if entry.selector is not None
        ]

    def table(self) -> Rows:
        columns = [measure + suffix for measure in MEASURES for suffix in ("", "_margin")]
        rows: Rows = [
            (*self.swept_columns, "selector", "seeds", "epsilon", *columns, "target", "reached")
        ]
        for contest in self.contests:
            for each in filter(None, [*contest.ranking, contest.ceiling]):
                own = each is not contest.ceiling
                shown = MEASURES[: (4 if each.reached else 3) if own else 2]
                estimates = [each.estimate(m) if m in shown else None for m in MEASURES]
                rows.append(
                    (*_values(contest.setting), each.name, len(each.runs), each.epsilon)
                    + tuple(cell for estimate in estimates for cell in _cells(estimate))
                    + (each.target, each.reached if own else None)
                )
        return rows

    def differences(self) -> Rows:
        header = "selector", "less", "measure", "difference", "margin", "seeds", "clear"
        return [(*self.swept_columns, *header)] + [
            (*_values(contest.setting), a.name, b.name, measure)
            + (*_cells(gap), gap.seeds, gap.is_clear)
            for contest in self.contests
            for a in contest.ranking
            for b in contest.ranking
            for measure in MEASURES
            if a is not b and (gap := a.less(b, measure))
        ]


def saved_jobs(folder: Path) -> dict[int, Job]:
    homes = (path.parent for path in folder.glob(f"{JOBS}/*/{JOB_FILE}"))
    numbers = sorted(int(home.name) for home in homes if home.name.isdecimal())
    return {number: open_job(folder / JOBS / str(number)) for number in numbers}


def write_tables(outcome: Outcome) -> None:
    tables = {
        "compare.csv": outcome.curves(),
        "table.csv": outcome.table(),
        "differences.csv": outcome.differences(),
    }
    for name, rows in tables.items():
        write_atomically(outcome.folder / name, to_csv(rows), durable=False)


def _accuracies(run: PublicRun) -> list[float]:
    return [row.accuracy for row in run.rounds if row.accuracy is not None]


def _within_reach(named: dict[str, dict[int, PublicRun]]) -> float:
    """The weakest selector's mean final accuracy, rounded down to a whole percent."""
    weakest = min(fmean(_accuracies(run)[-1] for run in runs.values()) for runs in named.values())
    return math.floor(weakest * 100 + 1e-9) / 100


def _values(setting: Setting) -> list[str]:
    return [value for _, value in setting]


def _cells(estimate: Estimate | None) -> list[float | None]:
    values = (estimate.mean, estimate.margin) if estimate else (None, None)
    return [None if value is None else round(value, 6) for value in values]
