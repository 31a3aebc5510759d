"""Latent space optimisation (Cheung, Zhu, Wildfeuer, Wu and Tan, equation 10)."""

import math
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fl_al.selection.plugins import Scorer
from fl_al.selection.pool import Pool, Public, Records
from fl_al.synthetic.candidates import encoder_for

REACH = 0.4  # how far all the steps together can go, over a usual latent vector's length
DIVERSITY = 1.0  # the weight of a batch's log volume, beside scores in standard deviations


class LivePool(Pool):
    """A pool of generated images, whose tensors keep their gradients."""

    @classmethod
    def of(cls, public: Public, images: Tensor, digests: np.ndarray) -> LivePool:
        features = public.survey.embed(encoder_for(public.config)(images))
        records = Records(features, digests, lambda rows: images[rows])
        return cls(public, records, torch.arange(len(images)))

    def _each(self, function: Callable[[Pool], Tensor]) -> Tensor:
        return function(self)


def ascend(objective: Callable[[Tensor], Tensor], starts: Tensor, steps: int) -> Tensor:
    """Projected gradient ascent on latent vectors [B, d]. None grows longer than it started.

    Steps have a set length, which falls to zero, so a score's scale does not matter.
    """
    latents, limits = starts, starts.norm(dim=1, keepdim=True)
    longest = 2 * REACH * math.sqrt(starts.shape[1]) / (steps + 1)
    for step in range(steps):
        latents = latents.detach().requires_grad_()
        [slopes] = torch.autograd.grad(objective(latents), latents)
        directions = F.normalize(slopes.nan_to_num(0, 0, 0), eps=1e-30)
        latents = latents.detach() + longest * (1 - step / steps) * directions
        latents = latents * (limits / latents.norm(dim=1, keepdim=True)).clamp(max=1)
    return latents


def log_volume(features: Tensor) -> Tensor:
    """Of unit rows [B, d]. It is the information that their labels would give a linear Gaussian
    model, so it falls as two of them come close."""
    kernel = features @ features.T
    return (torch.eye(len(kernel), device=kernel.device) + 10 * kernel).logdet()


def optimise(
    scorer: Scorer, public: Public, generator: nn.Module, starts: Tensor, digests: np.ndarray
) -> Tensor:
    """Better latent vectors than `starts`: each by itself for `lso`, or all as one batch."""
    config = public.config

    def objective(latents: Tensor) -> Tensor:
        pool = LivePool.of(public, generator(latents), digests)
        scores = scorer(pool)
        if config.search == "lso":
            return scores.sum()
        spread = scores.detach().std(correction=0).clamp(min=1e-6)
        return scores.sum() / spread + DIVERSITY * log_volume(pool.features)

    with torch.enable_grad():
        return ascend(objective, starts, config.search_steps)
