"""A run and a comparison, as Python sees them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fl_al.comparison import wording
from fl_al.comparison.outcome import Outcome
from fl_al.folder import read_summary
from fl_al.reports.public import PublicRun

if TYPE_CHECKING:
    import pandas as pd

    from fl_al.models.classifier import Classifier


@dataclass(frozen=True)
class Run:
    folder: Path

    @cached_property
    def summary(self) -> dict[str, Any]:
        return read_summary(self.folder)

    @property
    def accuracy(self) -> float | None:
        return self.summary["accuracy"]

    @property
    def epsilon(self) -> float | None:
        return self.summary["epsilon"]

    @cached_property
    def rounds(self) -> pd.DataFrame:
        import pandas as pd

        return pd.read_csv(self.folder / "rounds.csv")

    @cached_property
    def model(self) -> Classifier:
        from fl_al.models.classifier import load

        return load(self.folder)

    def __str__(self) -> str:
        summary = self.summary
        accuracy = "no test set" if self.accuracy is None else f"accuracy {self.accuracy:.2%}"
        privacy = "no ε"
        if self.epsilon:
            privacy = f"ε = {self.epsilon}, δ = {summary['delta']:g} for each {summary['unit']}"
        return (
            f"{summary['selector']}: {accuracy} with {summary['labels']:,} labels, {privacy}\n"
            f"run folder: {self.folder}"
        )

    __repr__ = __str__

    def _repr_html_(self) -> str:
        from fl_al.reports.html import for_notebook
        from fl_al.reports.run_page import run_page

        return for_notebook(run_page(PublicRun(self.folder)))


@dataclass(frozen=True)
class Comparison:
    folder: Path

    @cached_property
    def _outcome(self) -> Outcome:
        return Outcome(self.folder)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each setting and selector: means, and the margins of their 95% intervals."""
        return self._read("table.csv")

    @cached_property
    def differences(self) -> pd.DataFrame:
        """Each selector less each other, paired by seed. `clear` is false within the noise."""
        return self._read("differences.csv")

    @cached_property
    def rounds(self) -> pd.DataFrame:
        """The learning curves of all the selectors' arms."""
        return self._read("compare.csv")

    @cached_property
    def runs(self) -> dict[str, Run]:
        """Every arm by its folder, such as `mmmi/seed-0`."""
        return {entry.folder: Run(run.folder) for entry, run in self._outcome.arms.items()}

    @property
    def total_epsilon(self) -> float | None:
        """Of all arms composed. None if any has no guarantee, or they protect different records."""
        return self._outcome.total_epsilon

    def _read(self, name: str) -> pd.DataFrame:
        import pandas as pd

        return pd.read_csv(self.folder / name)

    def __str__(self) -> str:
        outcome, blocks = self._outcome, []
        for contest in outcome.contests:
            title = f"{contest.title}: " if contest.title else ""
            blocks += [title + wording.finding(contest), *map(str, wording.tables(contest))]
        closing = [
            *wording.unreached(outcome.contests),
            *wording.unfinished(outcome),
            *wording.total(outcome),
            f"report: {self.folder / 'report.html'}",
        ]
        return "\n\n".join([*blocks, "\n".join(closing)])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        from fl_al.reports.comparison_page import comparison_page
        from fl_al.reports.html import for_notebook

        return for_notebook(comparison_page(self._outcome))
