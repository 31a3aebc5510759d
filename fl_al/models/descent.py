"""How the model learns: the loss, and how far a round's opened sum moves the weights."""

import math

import torch.nn.functional as F
from torch import Tensor

from fl_al.config import Config
from fl_al.privacy.plan import plan


def loss(logits: Tensor, labels: Tensor) -> Tensor:
    """[B, classes] and [B] to [B]."""
    return F.cross_entropy(logits, labels, reduction="none")


def default_learning_rate(config: Config) -> float:
    if config.mode == "synthetic":  # Adam's on images, and L-BFGS's on features
        return 2e-3 if config.reads_images else 1.0
    if config.reads_images:
        return 1.5 if config.shares_noise else 0.15
    if not config.shares_noise:
        return 20.0 if config.privacy == "client" else 1.5  # a whole update should fill its clip
    # A bias or a hidden layer bends the loss more, and a long step would then overshoot.
    return {"linear": 60.0, "mlp": 30.0}.get(config.model, 12.0)


def shared_step(config: Config, round: int, labels: float) -> float:
    """The step for each unit of clipped gradient. `labels` are those expected by the end."""
    noise = 0.0
    if config.privacy != "off":
        mu = math.sqrt(sum(release.mu_squared for release in plan(config) if release.round))
        noise = math.sqrt(config.clients / config.honest) / mu
    # The first term keeps the descent stable. The second keeps the logits' noise near 1.
    return (
        config.learning_rate
        * round
        / config.rounds
        / math.hypot(labels, 72 * config.rounds * noise)
    )
