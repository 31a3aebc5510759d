"""What the plain app's two sides share. The data, model and statistics are fl-al's functions."""

import json
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch

from fl_al.compute import device_for, image_batch
from fl_al.config import Config
from fl_al.encoders.features import features_of, images_of
from fl_al.simulation import Subset
from fl_al.survey.survey import Survey

DEVICE = device_for("auto")


@cache
def read_task(path: str) -> SimpleNamespace:
    """The keys, and the noise and steps that fl-al planned for them: this app calibrates none."""
    task = SimpleNamespace(**json.loads(Path(path).read_text()))
    task.config = Config.model_validate(task.config)
    return task


def encoded(config: Config, subset: Subset) -> torch.Tensor:
    features = features_of(subset.split, config.encoder, config.image_size, DEVICE)
    return torch.from_numpy(features[subset.rows])


def inputs_of(config: Config, subset: Subset, embedded: torch.Tensor) -> torch.Tensor:
    return (images_of(subset.split, subset.rows) if config.reads_images else embedded).to(DEVICE)


def as_survey(arrays: list[np.ndarray]) -> Survey:
    return Survey(*map(torch.from_numpy, arrays))


@torch.no_grad()
def logits_of(model: torch.nn.Module, inputs: torch.Tensor) -> torch.Tensor:
    size = image_batch(inputs.shape[1:], DEVICE) if inputs.dim() > 2 else 4096
    return torch.cat([model(batch) for batch in inputs.split(size)])
