"""A stage of the survey: what a site sums, and beside it what the server makes of the total."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from fl_al.config import Config
from fl_al.privacy.clipping import ClippedSum
from fl_al.survey.survey import Survey

COUNT = 0.3  # the length of a record's count, beside its vector of length 1


@dataclass(frozen=True)
class Opened:
    """Released: a `total` over the sites, and its noise's standard deviation over the bound."""

    total: Tensor
    noise: float


@dataclass(frozen=True)
class Stage[S: Survey](ABC):
    name: str
    share: float  # of the statistics' μ²

    @abstractmethod
    def measure(self, survey: S, encoded: Tensor) -> ClippedSum:
        """At a site, on encoder outputs: float64 [N, D]."""

    @abstractmethod
    def fit(self, survey: S, opened: Opened, config: Config) -> S:
        """At the server."""

    def nothing(self, survey: S) -> ClippedSum:
        """The sum over no records. Its size and bound are public."""
        return self.measure(survey, torch.zeros(0, len(survey.mean), dtype=torch.float64))

    def noise_at(self, share: float, opened: Opened) -> float:
        """The noise of another release, which has that share of the statistics' μ²."""
        return opened.noise * math.sqrt(self.share / share)


def kept_directions(config: Config) -> int:
    """How many principal axes, and how many of the graph's eigenvectors, the model gets."""
    return max(48, 2 * len(config.classes))


def spectrum(symmetric: Tensor) -> tuple[Tensor, Tensor]:
    """Rising eigenvalues, and eigenvectors with their signs fixed so that runs can repeat."""
    values, vectors = torch.linalg.eigh(symmetric)
    return values, vectors * vectors.gather(0, vectors.abs().argmax(dim=0, keepdim=True)).sign()
