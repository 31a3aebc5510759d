"""A run's model, the same wherever it is built, and its weights as one vector."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from fl_al.compute import seeded
from fl_al.config import Config
from fl_al.errors import BadInput
from fl_al.models.architectures import BUILT_IN, Shape
from fl_al.models.ensemble import Ensemble
from fl_al.references import follow


class Normalise(nn.Module):
    """By public constants: the data's own mean would be a release."""

    def __init__(self, mean: tuple[float, ...], std: tuple[float, ...]) -> None:
        super().__init__()
        self.mean, self.std = (
            nn.Buffer(torch.tensor(values).view(-1, 1, 1), persistent=False)
            for values in (mean, std)
        )

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std


def architecture(name: str) -> Callable[[Shape, int], nn.Module]:
    if ":" in name:
        return follow(name, "model")
    if name not in BUILT_IN:
        raise BadInput(f"model: {name!r} is not one of {', '.join(BUILT_IN)}, or file.py:function")
    return BUILT_IN[name]


def input_shape(config: Config, width: int) -> Shape:
    return config.image_shape if config.reads_images else (width,)


def build_model(config: Config, width: int) -> nn.Module:
    """In evaluation mode. `width` is that of the survey's embedding."""
    if config.ensemble == 1:
        return _build_one(config, width)
    return Ensemble(_build_one(config, width, member) for member in range(config.ensemble)).eval()


def _build_one(config: Config, width: int, *member: int) -> nn.Module:
    make = architecture(config.model)
    # Features are centred, and a table's boundaries seldom pass through its centre.
    intercept = bool(config.columns) and config.model in BUILT_IN
    with seeded(config.seed, "model", *member):
        model = make(input_shape(config, width + intercept), len(config.classes))
    if not isinstance(model, nn.Module):
        raise BadInput(f"model: {config.model} returned {type(model).__name__}, not an nn.Module")
    if config.model not in BUILT_IN:
        from opacus.validators import ModuleValidator

        with seeded(config.seed, "replacements"):
            model = ModuleValidator.fix(model)
    for layer in model.modules():
        if hasattr(layer, "inplace"):
            layer.inplace = False  # type: ignore[assignment]
    if config.reads_images:
        model = nn.Sequential(Normalise(config.pixel_mean, config.pixel_std), model)
    if intercept:
        model = nn.Sequential(nn.ConstantPad1d((0, 1), 0.3), model)
    return model.eval()


def trainable(model: nn.Module) -> list[nn.Parameter]:
    return [weights for weights in model.parameters() if weights.requires_grad]


def weights_of(model: nn.Module) -> Tensor:
    return nn.utils.parameters_to_vector(trainable(model)).detach().cpu()


def with_weights(model: nn.Module, weights: Tensor) -> nn.Module:
    """The same model, overwritten."""
    parameters = trainable(model)
    with torch.no_grad():
        parts = weights.split([parameter.numel() for parameter in parameters])
        for parameter, part in zip(parameters, parts, strict=True):
            parameter.copy_(part.view_as(parameter))
    return model
