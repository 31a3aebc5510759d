"""The released statistics of the pools, and the embedding that they define."""

import torch
import torch.nn.functional as F
from msgspec import Struct
from torch import Tensor

from fl_al.config import Config

LEAST_CELLS = 16
SOFTNESS = 0.07  # of a record's membership in nearby cells, in cosine similarity


class Survey(Struct, frozen=True, tag=True):
    """Public. D is the encoder's width, a the number of axes, and K the number of cells."""

    size: Tensor  # the noisy number of records, []
    mean: Tensor  # [D]
    axes: Tensor  # [D, a]
    centres: Tensor  # [K, a], of unit length
    counts: Tensor  # noisy records in each cell, [K]
    places: Tensor  # each cell's place in the graph of cells, [K, g]

    @classmethod
    def blank(cls, width: int) -> Survey:
        """What is known before any release. It is usable, as is every later survey."""
        axes = torch.randn(width, min(width, 48))
        centres = F.normalize(torch.randn(LEAST_CELLS, axes.shape[1]))
        counts, places = torch.ones(LEAST_CELLS), torch.zeros(LEAST_CELLS, 0)
        return cls(torch.ones(()), torch.zeros(width), axes, centres, counts, places)

    @property
    def width(self) -> int:
        return self.axes.shape[1] + self.places.shape[1]

    def final_labels(self, config: Config) -> float:
        """At all sites. With `all-labels` it goes by the released size: the true one is data."""
        return max(config.labels, self.size.item() * config.all_labels)

    def project(self, encoded: Tensor) -> Tensor:
        """[N, D] to unit rows [N, a]."""
        return F.normalize((encoded - self.mean.to(encoded)) @ self.axes.to(encoded))

    def embed(self, encoded: Tensor) -> Tensor:
        """[N, D] to unit rows [N, width]: the projection, then the place among the cells."""
        return self.with_place(self.project(encoded))

    def with_place(self, projected: Tensor) -> Tensor:
        membership = (projected @ self.centres.to(projected).T / SOFTNESS).softmax(dim=1)
        return F.normalize(torch.cat([projected, membership @ self.places.to(projected)], dim=1))

    def cell_of(self, embedded: Tensor) -> Tensor:
        """[N, width] to [N]."""
        return (embedded[:, : self.axes.shape[1]] @ self.centres.to(embedded).T).argmax(dim=1)

    def draw(self, count: int) -> Tensor:
        """Made-up encoder outputs [count, D], strewn about the centres by their spacing."""
        if count == 0:
            return self.mean.new_zeros(0, len(self.mean))
        cells = torch.multinomial(self.counts, count, replacement=True)
        spacing = torch.cdist(self.centres, self.centres).topk(2, largest=False).values[:, 1:]
        offsets = F.normalize(torch.randn(count, self.axes.shape[1])) * spacing[cells]
        return self.unproject(self.centres[cells] + 0.7 * offsets)

    def unproject(self, projected: Tensor) -> Tensor:
        """[N, a] to encoder outputs [N, D] that project there."""
        directions = projected @ torch.linalg.pinv(self.axes)
        radius = (1 - self.mean.square().sum()).clamp(min=0.01).sqrt()
        return self.mean + radius * F.normalize(directions)
