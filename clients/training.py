"""A site's update from its labelled records, in each way of training."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from fl_al.models.build import weights_of, with_weights
from fl_al.privacy.accountant import Release
from fl_al.privacy.clipping import ClippedSum
from fl_al.privacy.plan import local_schedule
from fl_al.privacy.stream import Stream
from fl_al.selection.pool import Pool

CROP_MARGIN = 4


@dataclass(frozen=True)
class NoisyUpdate:
    """A change of weights by local DP-SGD, which already carries the full noise."""

    values: Tensor


def train(
    labelled: Pool, labels: Tensor, release: Release, stream: Stream
) -> ClippedSum | NoisyUpdate:
    """Local training moves `labelled.model`."""
    from fl_al.models.gradients import clipped_gradients  # the survey does not wait for Opacus

    config, model = labelled.config, labelled.model
    bound = config.max_grad_norm
    with clipped_gradients(model, bound) as gradients:

        def batches(chosen: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
            for part in chosen.split(gradients.batch_size) if len(chosen) else ():
                inputs = labelled[part].inputs
                inputs = _augment(inputs, stream) if config.augment else inputs
                yield inputs, labels[part].to(inputs.device)

        if config.shares_noise:
            return ClippedSum(gradients(batches(torch.arange(len(labels)))).values.cpu(), bound)

        rate, steps = local_schedule(config)
        noise = release.noise_multiplier * bound if config.privacy == "record" else 0
        step = config.learning_rate / (bound * rate * _expected_labels(labelled))
        start = weights = weights_of(model).to(gradients.device, torch.float64)
        for _ in range(steps):
            sample = (stream.uniform(len(labels)) < rate).nonzero()[:, 0]
            draw = stream.normal_soon(gradients.size, gradients.device) if noise else None
            total = gradients(batches(sample)).values
            if draw:
                total.add_(draw(), alpha=noise)
            weights = weights - step * total
            with_weights(model, weights)
    change = (weights - start).cpu()
    if config.privacy == "client":
        return ClippedSum(change, bound)  # the gate clips it, as one vector
    return NoisyUpdate(change)


def _expected_labels(labelled: Pool) -> float:
    """At this site, by the end. Only an update that is clipped whole may read the count."""
    config = labelled.config
    if config.privacy == "client":
        return max(config.site_labels(config.rounds), len(labelled))
    return labelled.survey.final_labels(config) / config.clients


def _augment(images: Tensor, stream: Stream) -> Tensor:
    """A secret random crop and flip of each image [B, C, H, W]."""
    height, width = images.shape[2:]
    draws = stream.uniform(len(images), 3)
    corners = (draws[:, :2] * (2 * CROP_MARGIN + 1)).long().tolist()
    crops = [
        image[:, top : top + height, left : left + width]
        for image, (top, left) in zip(F.pad(images, [CROP_MARGIN] * 4), corners, strict=True)
    ]
    flips = (draws[:, 2] < 0.5).tolist()
    return torch.stack([c.flip(2) if flip else c for c, flip in zip(crops, flips, strict=True)])
