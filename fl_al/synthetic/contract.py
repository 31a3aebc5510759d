"""What synthetic mode needs of a generator, a critic and a scorer, tried on made-up values."""

import numpy as np
import torch
from torch import nn

from fl_al.compute import device_for, seeded
from fl_al.config import Config
from fl_al.errors import BadInput
from fl_al.models.build import build_model
from fl_al.models.contract import fault_of
from fl_al.references import describe
from fl_al.selection.plugins import Scorer, find
from fl_al.selection.pool import Public
from fl_al.selection.uncertainty import random
from fl_al.survey.survey import Survey
from fl_al.synthetic.candidates import encoder_for
from fl_al.synthetic.generators import build_gan, build_generator
from fl_al.synthetic.mixture import blank_mixture
from fl_al.synthetic.search import LivePool


def check_synthetic(config: Config, simulated: bool) -> None:
    """Raises `BadInput`, so that no ε is spent on a run that could not finish."""
    if config.generator == "real" and not simulated:
        raise BadInput("generator: real is for simulations; no real image leaves a site")
    with seeded("made-up"):
        if config.generator != "real":
            _check_generator(config)
        if config.search != "ranking":
            _check_scorer(config)


def _check_generator(config: Config) -> None:
    key = "gan-networks" if config.generator == "gan" else "generator"
    try:
        fault = _generator_fault(config)
    except BadInput:
        raise
    except Exception as error:
        fault = f"it raised {describe(error)}"
    if fault:
        raise BadInput(f"{key}: {config.model_dump()[key]}: {fault}")


def _generator_fault(config: Config) -> str | None:
    mixture, shape = blank_mixture(config), (3, *config.image_shape)
    if config.generator == "gan":
        gan = build_gan(config, mixture)
        generator, width = gan.generator, gan.latent_size
        if ":" in config.gan_networks:
            if _has_batch_norm(generator):
                return "use GroupNorm in the generator, in place of BatchNorm"
            as_classifier = nn.Sequential(gan.critic, nn.ZeroPad1d((0, 1))).eval()
            if fault := fault_of(as_classifier, config.image_shape, classes=2):
                return f"the critic, with a zero appended to its one output: {fault}"
    else:
        generator, width = build_generator(config, mixture)
    images = generator.eval().requires_grad_(False)(torch.randn(3, width, requires_grad=True))
    if images.shape != shape:
        return f"it gives images of shape {list(images.shape)}, not {list(shape)}"
    if not ((images >= 0) & (images <= 1)).all():
        return "its pixels must lie between 0 and 1"
    if config.search != "ranking" and not images.requires_grad:
        return f"{config.search} needs images that are differentiable in the latent vector"
    return None


def _has_batch_norm(module: nn.Module) -> bool:
    """Its running statistics are no weights, so a checkpoint would lose them."""
    return any(hasattr(layer, "running_mean") for layer in module.modules())


def _check_scorer(config: Config) -> None:
    plugin, device = find(config.selector), device_for(config.device)
    if plugin is random:  # it has nothing to search for, so it stays a baseline in any comparison
        return
    images = torch.rand(3, *config.image_shape).to(device).requires_grad_()
    survey = Survey.blank(encoder_for(config)(images).shape[1])
    model = build_model(config, survey.width).to(device).requires_grad_(False)
    pool = LivePool.of(Public(config, survey, model, 1), images, np.arange(3, dtype=np.uint64))
    try:
        differentiable = isinstance(plugin, Scorer) and plugin(pool).requires_grad
    except AttributeError, RuntimeError, TypeError:
        differentiable = False
    if not differentiable:
        raise plugin.fault(f"{config.search} needs a differentiable @scorer; use ranking")
