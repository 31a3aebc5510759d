"""Distances and clusters, in bounded memory. Chance comes from torch's generator on the CPU."""

from collections.abc import Iterator

import torch
from torch import Tensor

BLOCK = 2**18  # pairs held at once: few enough to stay in the processor's cache
WAVES, PASSES = 16, 6


def blocks(rows: Tensor, columns: int) -> tuple[Tensor, ...]:
    """`rows` in parts, each small enough to pair with `columns` others."""
    return rows.split(max(1, BLOCK // max(1, columns)))


def squared_distances(points: Tensor, others: Tensor) -> Tensor:
    """[N, d] and [M, d] to [N, M]."""
    pairs = torch.cat(list(_less_own_length(points, others)))
    return pairs.add_(points.square().sum(dim=1, keepdim=True)).clamp_(min=0)


def gaps(points: Tensor, others: Tensor) -> Tensor:
    """[N]: each point's squared distance to the nearest of `others`, infinite if there are none."""
    if not len(others):
        return points.new_full((len(points),), torch.inf)
    least = [pairs.amin(dim=1) for pairs in _less_own_length(points, others)]
    return torch.cat(least).add_(torch.linalg.vector_norm(points, dim=1).square()).clamp_(min=0)


def _less_own_length(points: Tensor, others: Tensor) -> Iterator[Tensor]:
    """Squared distances in blocks, less each point's squared length, which changes no order."""
    lengths = others.square().sum(dim=1)
    return (torch.addmm(lengths, p, others.T, alpha=-2) for p in blocks(points, len(others)))


def draw(weights: Tensor, count: int) -> Tensor:
    """Positions [count], in proportion to `weights` [N], with replacement. All zero gives 0."""
    totals = weights.double().cumsum(dim=0)
    return torch.searchsorted(totals, totals[-1] * (1 - torch.rand(count).to(totals)))


def k_means(points: Tensor, count: int) -> Tensor:
    """[N, d] to each point's cluster, [N]. Some of the `count` clusters may be empty."""
    centres = _seeds(points, count)
    for _ in range(PASSES):
        clusters = _nearest(points, centres)
        sizes = clusters.bincount(minlength=count)[:, None]
        sums = torch.zeros_like(centres).index_add_(0, clusters, points)
        centres = torch.where(sizes > 0, sums / sizes, centres)
    return clusters


def _seeds(points: Tensor, count: int) -> Tensor:
    """k-means++ (Arthur and Vassilvitskii, 2007), several at a time where many are wanted."""
    seeds = [points[torch.randint(len(points), (1,))]]
    nearest = gaps(points, points[:0])
    for wave in torch.arange(1, count).chunk(WAVES) if count > 1 else ():
        nearest = nearest.minimum(gaps(points, seeds[-1]))
        seeds.append(points[draw(nearest, len(wave))])
    return torch.cat(seeds)


def _nearest(points: Tensor, centres: Tensor) -> Tensor:
    return torch.cat([pairs.min(dim=1)[1] for pairs in _less_own_length(points, centres)])
