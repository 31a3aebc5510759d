"""Models that stand in for a person who labels. They never learn from a site's records."""

from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fl_al.compute import device_for
from fl_al.config import Config
from fl_al.data.scaling import scaling_of
from fl_al.encoders.columns import Values
from fl_al.encoders.features import BUILT_IN, build_encoder, default_encoder, features_of
from fl_al.errors import BadInput
from fl_al.models.classifier import Classifier, load
from fl_al.references import describe, follow
from fl_al.simulation import cut

_trained: dict[tuple[object, ...], nn.Module] = {}


@torch.no_grad()
def class_scores(config: Config, images: Tensor) -> Tensor:
    """Images [B, C, H, W] in [0, 1] to [B, classes]. A user's model is given them on the CPU."""
    device = "cpu" if config.oracle_model else device_for(config.device)
    return _labeller(config)(images.to(device)).cpu()


def _labeller(config: Config) -> nn.Module:
    if config.oracle_model:
        model, scaling = _from_user(config.oracle_model, config.classes), scaling_of(config)
        return nn.Sequential(Values(scaling), model) if scaling else model
    holdout = cut(config).holdout
    # The best encoder at hand, whatever the run's own model reads.
    encoder = default_encoder(config.image_shape) if config.encoder in BUILT_IN else config.encoder
    key = holdout.split.fingerprint, holdout.rows.tobytes(), holdout.labels.tobytes(), encoder
    device = device_for(config.device)
    if (*key, config.image_size) not in _trained:
        features = features_of(holdout.split, encoder, config.image_size, device)
        head = _logistic_regression(
            torch.from_numpy(features[holdout.rows]),
            torch.from_numpy(holdout.labels),
            len(config.classes),
        )
        body = build_encoder(encoder, config.image_size, config.image_shape)
        _trained[*key, config.image_size] = nn.Sequential(body, head).eval()
    return _trained[*key, config.image_size].to(device)


def probabilities(config: Config, images: Tensor) -> Tensor:
    """Soft labels [N, classes]. A run's model gives probabilities, and any other gives logits."""
    parts = [class_scores(config, part) for part in images.split(64) if len(part)]
    scores = torch.cat([torch.zeros(0, len(config.classes)), *parts])
    return scores if isinstance(_labeller(config), Classifier) else scores.softmax(dim=1)


@lru_cache(maxsize=4)
def _from_user(reference: str, classes: tuple[str, ...]) -> nn.Module:
    if ":" in reference:
        return follow(reference, "oracle-model")().eval()
    model = load(reference)
    if model.classes != classes:
        raise BadInput(f"oracle-model: its classes are {', '.join(model.classes)}, not this run's")
    return model


def _logistic_regression(features: Tensor, labels: Tensor, classes: int) -> nn.Linear:
    head = nn.utils.skip_init(nn.Linear, features.shape[1], classes, dtype=torch.float64)
    nn.init.zeros_(head.weight)
    nn.init.zeros_(head.bias)
    optimiser = torch.optim.LBFGS(head.parameters(), max_iter=100, line_search_fn="strong_wolfe")
    features = features.double()

    def objective() -> Tensor:
        optimiser.zero_grad()
        penalty = 0.01 * head.weight.square().sum() / len(labels)
        total = F.cross_entropy(head(features), labels) + penalty
        total.backward()
        return total

    optimiser.step(objective)
    return head.float().requires_grad_(False)


def check_labeller(config: Config) -> None:
    if config.oracle != "model":
        return
    try:
        shape = class_scores(config, torch.zeros(1, *config.image_shape)).shape
    except BadInput:
        raise
    except Exception as error:
        raise BadInput(f"oracle-model: it raised {describe(error)}") from error
    if shape != (1, len(config.classes)):
        raise BadInput(f"oracle-model: gives shape {list(shape)}, not [1, {len(config.classes)}]")
