"""The pools' mean and principal axes."""

import math

import torch.nn.functional as F
from msgspec.structs import replace
from torch import Tensor

from fl_al.config import Config
from fl_al.privacy.clipping import ClippedSum, clip
from fl_al.survey.cells import first_cells
from fl_al.survey.stage import COUNT, Opened, Stage, kept_directions, spectrum
from fl_al.survey.survey import Survey


class Mean[S: Survey](Stage[S]):
    def measure(self, survey: Survey, encoded: Tensor) -> ClippedSum:
        counted = F.pad(clip(encoded, 1), (0, 1), value=COUNT)
        return ClippedSum(counted.sum(dim=0), math.hypot(1, COUNT))

    def fit(self, survey: S, opened: Opened, config: Config) -> S:
        """Shrunk as by James and Stein: a mean that is mostly noise is worse than none."""
        total, size = opened.total[:-1], (opened.total[-1] / COUNT).clamp(min=1)
        signal = 1 - len(total) * opened.noise**2 / total.square().sum().clamp(min=1e-12)
        mean = clip(signal.clamp(min=0) * total / size, 1)
        return replace(survey, size=size.float(), mean=mean.float())


class Covariance[S: Survey](Stage[S]):
    """Of the records' directions from the mean (Dwork, Talwar, Thakurta and Zhang, 2014)."""

    def measure(self, survey: Survey, encoded: Tensor) -> ClippedSum:
        directions = clip(F.normalize(encoded - survey.mean), 1)
        return ClippedSum((directions.T @ directions).flatten(), 1)

    def fit(self, survey: S, opened: Opened, config: Config) -> S:
        total = opened.total.view(len(survey.mean), -1)
        variances, axes = spectrum((total + total.T) / 2)
        variances = variances.clamp(min=1e-3 * variances.abs().max().item() + 1e-12)
        axes = (axes / variances**0.25)[:, -kept_directions(config) :].float()
        return first_cells(replace(survey, axes=axes), self, opened)
