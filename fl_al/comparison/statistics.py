"""Measures of a learning curve, and intervals over seeds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds, and the half width of its 95% Student interval, which one seed lacks."""

    mean: float
    margin: float | None
    seeds: int

    @classmethod
    def of(cls, values: Sequence[float]) -> Estimate:
        from scipy.special import stdtrit

        n = len(values)
        if n == 1:
            return cls(values[0], None, 1)
        return cls(fmean(values), float(stdtrit(n - 1, 0.975)) * stdev(values) / math.sqrt(n), n)

    @property
    def is_clear(self) -> bool:
        """Whether the interval leaves out zero."""
        return self.margin is not None and abs(self.mean) > self.margin + 1e-12


def paired(these: Mapping[int, float], those: Mapping[int, float]) -> Estimate | None:
    """The first less the second, over the seeds that both have."""
    differences = [these[seed] - those[seed] for seed in these if seed in those]
    return Estimate.of(differences) if differences else None


def area(accuracies: Sequence[float]) -> float:
    """The curve's mean height, by trapezoids. Rounds are evenly spaced in labels."""
    if len(accuracies) == 1:
        return accuracies[0]
    return (sum(accuracies) - (accuracies[0] + accuracies[-1]) / 2) / (len(accuracies) - 1)


def labels_to(target: float, labels: Sequence[int], accuracies: Sequence[float]) -> int | None:
    return next((n for n, value in zip(labels, accuracies, strict=True) if value >= target), None)
