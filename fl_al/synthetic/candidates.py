"""The images that one site can offer, each under a number that stays the same in every arm."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import torch
from msgspec import Struct
from torch import Tensor, nn

from fl_al.compute import by_record, device_for, public_seed
from fl_al.config import Config
from fl_al.encoders.features import build_encoder, images_of
from fl_al.selection.pool import Records
from fl_al.simulation import cut
from fl_al.survey.survey import Survey

BATCH = 50


class Batch(Struct, frozen=True):
    """Images, as uint8 [N, C, H, W]. `starts` shows them before a search, if one moved them."""

    sites: Tensor
    numbers: Tensor
    images: Tensor
    starts: Tensor | None = None

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Tensor) -> Batch:
        starts = None if self.starts is None else self.starts[rows]
        return Batch(self.sites[rows], self.numbers[rows], self.images[rows], starts)

    @classmethod
    def of(cls, site: int, numbers: Tensor, images: Tensor, starts: Tensor | None) -> Batch:
        """From images in [0, 1]."""
        starts = None if starts is None else _bytes(starts)
        return cls(torch.full_like(numbers, site), numbers, _bytes(images), starts)

    @classmethod
    def join(cls, batches: list[Batch]) -> Batch:
        sites, numbers, images = (
            torch.cat([getattr(batch, name) for batch in batches])
            for name in ("sites", "numbers", "images")
        )
        if all(batch.starts is None for batch in batches):
            return cls(sites, numbers, images)
        starts = [batch.images if batch.starts is None else batch.starts for batch in batches]
        return cls(sites, numbers, images, torch.cat(starts))

    def records(self, config: Config, survey: Survey) -> Records:
        def images(rows: Tensor) -> Tensor:
            return self.images[rows] / 255

        features = survey.embed(encode(config, images, len(self)))
        return Records(features, digests(self.sites, self.numbers), images)


def _bytes(images: Tensor) -> Tensor:
    return (255 * images.detach().nan_to_num(0).clamp(0, 1)).round().byte().cpu()


def digests(sites: Tensor | int, numbers: Tensor) -> np.ndarray:
    """What `pool.random` hashes, so that a site and the server agree on it."""
    return (sites * 2**32 + numbers).numpy().astype(np.uint64)


def encoder_for(config: Config) -> nn.Module:
    return _encoder(config.encoder, config.image_size, config.image_shape, config.device)


@lru_cache(maxsize=2)
def _encoder(name: str, size: int, shape: tuple[int, ...], device: str) -> nn.Module:
    return build_encoder(name, size, shape).to(device_for(device))


def encode(config: Config, images: Callable[[Tensor], Tensor], count: int) -> Tensor:
    """The encoder's outputs [count, D], for images by row."""
    encoder, device = encoder_for(config), device_for(config.device)
    return by_record(lambda rows: encoder(images(rows).to(device)).cpu(), count, BATCH)


def share(config: Config, total: int) -> int:
    """One site's part of a number that is set for all sites together."""
    return math.ceil(total / config.clients)


@dataclass
class Candidates:
    """`images` gives them by number. Real ones have no `generator` and no `latents`."""

    site: int
    size: int
    images: Callable[[Tensor], Tensor]
    generator: nn.Module | None = None
    latents: Tensor | None = None
    _encoded: dict[tuple[str, int], Tensor] = field(default_factory=dict)

    @classmethod
    def drawn(cls, config: Config, site: int, generator: nn.Module, width: int) -> Candidates:
        """The latent vectors, of that `width`, follow from the seed and the site alone."""
        size, device = share(config, config.candidates), device_for(config.device)
        draws = np.random.default_rng(public_seed(config.seed, site, "latents"))
        latents = torch.from_numpy(draws.standard_normal((size, width), np.float32)).to(device)
        generator = generator.to(device).eval().requires_grad_(False)
        return cls(site, size, lambda rows: generator(latents[rows]), generator, latents)

    @classmethod
    def real(cls, config: Config, site: int) -> Candidates:
        """A simulation's yardstick, read from its data set. No site sends these."""
        pool = cut(config).site(site)
        rows = np.random.default_rng(config.seed).permutation(pool.rows)
        size = min(len(rows), share(config, config.candidates))
        return cls(site, size, lambda numbers: images_of(pool.split, rows[numbers.numpy()]))

    def batch(self, numbers: Tensor) -> Batch:
        images = torch.cat([self.images(part) for part in numbers.split(BATCH)])
        return Batch.of(self.site, numbers, images, None)

    def first(self, count: int) -> Batch:
        return self.batch(torch.arange(min(count, self.size)))

    def records(self, config: Config, survey: Survey) -> Records:
        key = config.encoder, config.image_size
        if key not in self._encoded:
            self._encoded[key] = encode(config, self.images, self.size)
        features = survey.embed(self._encoded[key])
        return Records(features, digests(self.site, torch.arange(self.size)), self.images)
