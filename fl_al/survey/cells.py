"""Noisy k-means, whose cells cover the pools at the finest grain that the noise allows."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from msgspec.structs import replace
from torch import Tensor

from fl_al.config import Config
from fl_al.privacy.clipping import ClippedSum, clip
from fl_al.survey.stage import COUNT, Opened, Stage
from fl_al.survey.survey import LEAST_CELLS, Survey

PASSES, PASS_SHARE = 6, 0.5 / 6
RADIUS = 0.5  # the clip on a record's offset from its centre
MOST_CELLS = 1024


def _cell_count(survey: Survey, noise: float) -> int:
    """As many as stand well clear of one pass's noise."""
    return int(min(max(survey.size.item() / max(20, 8 * noise), LEAST_CELLS), MOST_CELLS))


def _with_cells[S: Survey](survey: S, centres: Tensor, counts: Tensor) -> S:
    places = torch.zeros(len(centres), 0)
    return replace(
        survey, centres=F.normalize(centres).float(), counts=counts.float(), places=places
    )


def first_cells[S: Survey](survey: S, stage: Stage, opened: Opened) -> S:
    """Public random directions, half as many as there will be cells."""
    count = _cell_count(survey, stage.noise_at(PASS_SHARE, opened)) // 2
    return _with_cells(survey, torch.randn(count, survey.axes.shape[1]), torch.ones(count))


def nearest(points: Tensor, centres: Tensor, count: int) -> Tensor:
    """Unit rows [N, a] and [K, a] to each point's nearest centres, [N, count]."""
    return (points @ centres.to(points).T).topk(count).indices


@dataclass(frozen=True)
class CellPass[S: Survey](Stage[S]):
    last: bool

    def measure(self, survey: Survey, encoded: Tensor) -> ClippedSum:
        projected, centres = survey.project(encoded), survey.centres.double()
        cells = (projected @ centres.T).max(dim=1).indices
        rows = F.pad(clip(projected - centres[cells], RADIUS), (0, 1), value=RADIUS * COUNT)
        total = rows.new_zeros(len(centres), rows.shape[1]).index_add(0, cells, rows)
        return ClippedSum(total.flatten(), RADIUS * math.hypot(1, COUNT))

    def fit(self, survey: S, opened: Opened, config: Config) -> S:
        """Move the centres, drop the emptiest cells, and between passes split the fullest."""
        wanted = _cell_count(survey, opened.noise)
        total, usual = opened.total.view(len(survey.centres), -1), survey.size.item() / wanted
        offsets, counts = total[:, :-1], total[:, -1] / (RADIUS * COUNT)
        # Clipping shortens the offsets, so step further.
        centres = F.normalize(survey.centres + 1.5 * offsets / counts.clamp(min=usual / 2)[:, None])
        kept = counts >= min(usual / 4, counts.topk(LEAST_CELLS // 2).values[-1].item())
        centres, counts = centres[kept], counts[kept].clamp(min=1)
        if not self.last and len(centres) < wanted:
            halves = (counts[:, None] / torch.arange(1, wanted)).flatten()
            parents = halves.topk(wanted - len(centres)).indices.sort().values // (wanted - 1)
            nudges = 0.05 * F.normalize(torch.randn_like(centres[parents]))
            centres = torch.cat([centres, centres[parents] + nudges])
            counts = torch.cat([counts, counts[parents]])
        return _with_cells(survey, centres, counts)
