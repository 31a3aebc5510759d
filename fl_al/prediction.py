"""A trained model on any data, a batch at a time. Nothing is cached, and no label is read."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from fl_al.compute import device_for
from fl_al.data.load import read_splits
from fl_al.data.raw import Wanted
from fl_al.data.sources import find_source
from fl_al.data.store import contents
from fl_al.encoders.pretrained import Pretrained
from fl_al.errors import BadInput
from fl_al.models.classifier import load

type Prediction = tuple[str, str, float]
"""A record's id, its likeliest class, and that class's probability."""


def predict(folder: Path, data: str) -> Iterator[list[Prediction]]:
    model, device = load(folder), device_for("auto")
    wanted, shape = Wanted(columns=model.columns, to_predict=True), model.image_shape
    splits = read_splits(find_source(data, wanted), wanted, shape)  # type: ignore[arg-type]
    if not any(splits.values()):
        raise BadInput(f"{data}: has no records")
    if not model.columns and any(split.columns for split in splits.values()):
        raise BadInput(f"{data}: is a table of numbers, and this model reads images")
    size = 4096 if model.columns else 128
    if isinstance(model.encoder, Pretrained):
        model.encoder.tune_for(device)
        size = 16 if device.type == "cpu" else size
    model.to(device)

    for name, split in splits.items():
        prefix = f"{name}/" if len(splits) > 1 else ""
        ids = iter(split.ids or (f"{prefix}{row}" for row in range(len(split))))
        records = contents(split, shape, "Predicting")  # type: ignore[arg-type]
        while batch := list(islice(records, size)):
            inputs = torch.from_numpy(np.stack(batch)).to(device)
            with torch.inference_mode():
                best = model(inputs if model.columns else inputs / 255).max(dim=1)
            answers = zip(best.indices.tolist(), best.values.tolist(), strict=True)
            yield [(next(ids), model.classes[index], round(p, 6)) for index, p in answers]
