"""The `mixture` generator: a low-rank Gaussian for each cell of a survey of the pixels."""

import math

import msgspec
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fl_al.compute import seeded
from fl_al.config import Config
from fl_al.encoders.pixels import Pixels
from fl_al.survey.survey import Survey

RANK = 30
LEVELS = 16  # steps of the tone curve


class Mixture(Survey, frozen=True):
    """Public. A survey of thumbnails, with what it takes to draw new ones."""

    radius: Tensor  # the usual distance of a record from the mean, []
    basis: Tensor  # orthonormal principal axes, [D, b]
    means: Tensor  # each cell's, in that basis, [K, b]
    factors: Tensor  # times their transpose, each cell's covariance, [K, b, RANK]
    tones: Tensor  # the share of pixels in each of LEVELS equal ranges of brightness

    @classmethod
    def blank(cls, width: int) -> Mixture:
        survey = Survey.blank(width)
        cells = len(survey.centres)
        return cls(
            **msgspec.structs.asdict(survey),
            radius=torch.tensor(0.25),
            basis=torch.eye(width, 1),
            means=torch.zeros(cells, 1),
            factors=torch.zeros(cells, 1, RANK),
            tones=torch.ones(LEVELS) / LEVELS,
        )

    def coordinates(self, flat: Tensor) -> Tensor:
        """Thumbnails [N, D] to [N, b]."""
        return (flat - self.mean.to(flat)) @ self.basis.to(flat)

    def cells(self, flat: Tensor) -> Tensor:
        """Thumbnails [N, D] to their cells, [N]."""
        return self.cell_of(self.project(flat))


def thumbnails(images: Tensor) -> Tensor:
    """[N, C, H, W] in [0, 1] to rows [N, D] of length at most 1."""
    if (size := Pixels(images.shape[1:]).thumbnail) != images.shape[2:]:
        images = F.adaptive_avg_pool2d(images, size)
    return images.flatten(1) / math.sqrt(images.shape[1:].numel())


def blank_mixture(config: Config) -> Mixture:
    with seeded(config.seed, "survey"):
        return Mixture.blank(thumbnails(torch.zeros(1, *config.image_shape)).shape[1])


class MixtureGenerator(nn.Module):
    """Latent vectors [B, latent_size] to images [B, *shape] in [0, 1].

    The angle of the first two values picks the cell, so shortening a vector keeps its cell. The
    other values place the image within it.
    """

    latent_size = 2 + RANK

    def __init__(self, mixture: Mixture, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.mixture, self.shape = mixture, shape
        self.edges = nn.Buffer((mixture.counts.cumsum(0) / mixture.counts.sum())[:-1])
        self.means, self.factors = nn.Buffer(mixture.means), nn.Buffer(mixture.factors)
        self.mean, self.basis = nn.Buffer(mixture.mean), nn.Buffer(mixture.basis)
        self.knots = nn.Buffer(self._tone_curve())

    def forward(self, latents: Tensor) -> Tensor:
        return self.paint(self.place(latents))

    def cells(self, latents: Tensor) -> Tensor:
        turn = torch.atan2(latents[:, 0], latents[:, 1]).detach() / math.tau + 0.5
        return torch.bucketize(turn, self.edges)

    def place(self, latents: Tensor) -> Tensor:
        """To coordinates [B, b]."""
        cells = self.cells(latents)
        return self.means[cells] + (self.factors[cells] @ latents[:, 2:, None])[..., 0]

    def paint(self, coordinates: Tensor) -> Tensor:
        """To images. The tone curve gives back the contrast that a Gaussian loses."""
        raw, knots = self._pixels(coordinates), self.knots
        step = torch.bucketize(raw.detach(), knots[1:-1])
        within = (raw - knots[step]) / (knots[step + 1] - knots[step]).clamp(min=1e-4)
        toned = ((step + within - 1) / (LEVELS - 2)).clamp(0, 1)
        small = toned.unflatten(1, (-1, *Pixels(self.shape).thumbnail))
        return F.interpolate(small, self.shape[1:], mode="bilinear")

    def _pixels(self, coordinates: Tensor) -> Tensor:
        return (self.mean + coordinates @ self.basis.T) * math.sqrt(len(self.mean))

    def _tone_curve(self) -> Tensor:
        """The raw values [LEVELS + 1] that cut drawn pixels into the released shares."""
        latents = torch.randn(256, self.latent_size, generator=torch.Generator().manual_seed(0))
        shares = F.pad(self.mixture.tones.cumsum(0), (1, 0)).clamp(max=1)
        return self._pixels(self.place(latents)).quantile(shares)
