"""Which cells touch. Labels then spread along the data, as in a diffusion map."""

import math
from functools import lru_cache

import torch
import torch.nn.functional as F
from msgspec.structs import replace
from torch import Tensor

from fl_al.config import Config
from fl_al.privacy.clipping import ClippedSum
from fl_al.survey.cells import nearest
from fl_al.survey.stage import Opened, Stage, kept_directions, spectrum
from fl_al.survey.survey import Survey

VOTES, NEIGHBOURS, WALK = 3, 16, 20


@lru_cache(maxsize=1)  # by identity, for all the batches of a pool
def _edges(centres: Tensor) -> tuple[Tensor, ...]:
    """The pairs that may be voted for: the lower cell of each, and the higher."""
    near = nearest(centres.double(), centres, min(NEIGHBOURS + 1, len(centres)))
    linked = torch.zeros(len(centres), len(centres), dtype=torch.bool).scatter(1, near, True)
    return (linked | linked.T).triu(1).nonzero(as_tuple=True)


class Graph(Stage):
    def measure(self, survey: Survey, encoded: Tensor) -> ClippedSum:
        """A record links its own cell to the next nearest few."""
        near, k = nearest(survey.project(encoded), survey.centres, 1 + VOTES), len(survey.centres)
        votes = (near[:, :1] * k + near[:, 1:]).flatten().bincount(minlength=k * k).view(k, k)
        edges = _edges(survey.centres)
        return ClippedSum((votes[edges] + votes.T[edges]).double() / math.sqrt(VOTES), 1)

    def fit(self, survey: Survey, opened: Opened, config: Config) -> Survey:
        """Each cell's place after a lazy random walk (Coifman and Lafon, 2006)."""
        noise, cells = opened.noise, len(survey.centres)
        links = opened.total.new_zeros(cells, cells)
        links[_edges(survey.centres)] = (opened.total - noise).clamp(min=0) + 0.02 * max(noise, 1)
        links = links + links.T
        scale = links.sum(dim=1).rsqrt()
        values, vectors = spectrum(scale[:, None] * links * scale)
        # The last eigenvector is the walk's resting state, which tells no cell from another.
        places = (vectors * ((1 + values) / 2) ** WALK)[:, -kept_directions(config) - 1 : -1]
        return replace(
            survey, places=(self._weight(survey, opened, config) * F.normalize(places)).float()
        )

    def _weight(self, survey: Survey, opened: Opened, config: Config) -> float:
        """Lean on the graph where labels are few beside their noise, if classes span many cells."""
        classes, cells = len(config.classes), len(survey.centres)
        labels = round(survey.final_labels(config))
        noise = self.noise_at((1 - config.statistics_share) / config.statistics_share, opened)
        return min(math.hypot(0.4, 60 * noise * classes / labels), (cells / (6 * classes)) ** 2, 3)
