"""The built-in models. Like a user's own, each is a function of the input shape and the classes."""

from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

type Shape = tuple[int, ...]


def linear(shape: Shape, classes: int) -> nn.Module:
    head = nn.Linear(shape[0], classes, bias=False)
    nn.init.zeros_(head.weight)
    return head


def mlp(shape: Shape, classes: int) -> nn.Module:
    hidden, head = nn.Linear(shape[0], 64, bias=False), nn.Linear(64, classes, bias=False)
    # Orthogonal weights keep a unit vector's length, so the step that suits `linear` suits this.
    nn.init.orthogonal_(hidden.weight)
    nn.init.zeros_(head.weight)
    return nn.Sequential(hidden, nn.Tanh(), head)


class AveragePool(nn.Module):
    """`nn.AdaptiveAvgPool2d(4)` as a matrix product, which is ten times as fast on small maps."""

    def forward(self, maps: Tensor) -> Tensor:
        return (maps.flatten(2) @ _averages(*maps.shape[2:], maps.dtype, maps.device)).unflatten(
            2, (4, 4)
        )


@cache
@torch.inference_mode(False)
def _averages(height: int, width: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    sides = (torch.eye(side, dtype=dtype, device=device) for side in (height, width))
    return torch.kron(*(F.adaptive_avg_pool1d(side, 4) for side in sides))


def cnn(shape: Shape, classes: int) -> nn.Module:
    """Small, since every weight costs noise. Centred channels leave no gradient common to all."""
    head = nn.Linear(32 * 4 * 4, classes, bias=False)
    nn.init.zeros_(head.weight)
    return nn.Sequential(
        nn.Conv2d(shape[0], 16, 5, stride=2, padding=2),
        nn.GroupNorm(4, 16, affine=False),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, stride=2, padding=1),
        nn.ReLU(),
        AveragePool(),
        nn.GroupNorm(32, 32, affine=False),
        nn.Flatten(),
        head,
    )


def resnet18(shape: Shape, classes: int) -> nn.Module:
    """With GroupNorm, since BatchNorm mixes the records of a batch."""
    from torchvision.models import resnet18

    model = resnet18(num_classes=classes, norm_layer=lambda width: nn.GroupNorm(32, width))
    if max(shape[1:]) <= 64:
        model.conv1 = nn.Conv2d(shape[0], 64, 3, padding=1, bias=False)
        model.maxpool = nn.Identity()
    else:
        model.conv1 = nn.Conv2d(shape[0], 64, 7, stride=2, padding=3, bias=False)
    return model


BUILT_IN = {model.__name__: model for model in (linear, mlp, cnn, resnet18)}
