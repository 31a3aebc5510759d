"""The global model on the server's own test set."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from fl_al.compute import by_record, device_for, image_batch
from fl_al.config import Config
from fl_al.encoders.features import features_of, images_of
from fl_al.simulation import Subset
from fl_al.survey.survey import Survey


class TestSet:
    def __init__(self, config: Config, subset: Subset, survey: Survey) -> None:
        self.config, self.subset, self.survey = config, subset, survey
        self.labels = torch.from_numpy(subset.labels)
        self.device = device_for(config.device)

    @cached_property
    def _features(self) -> Tensor:
        config, places = self.config, self.subset.rows
        encoded = features_of(self.subset.split, config.encoder, config.image_size, self.device)
        return by_record(
            lambda rows: self.survey.embed(torch.from_numpy(encoded[places[rows.numpy()]])),
            len(places),
            1024,
        )

    def logits(self, model: nn.Module) -> Tensor:
        """[N, classes]."""
        model = model.to(self.device)

        def predict(rows: Tensor) -> Tensor:
            if self.config.reads_images:
                inputs = images_of(self.subset.split, self.subset.rows[rows.numpy()], self.device)
            else:
                inputs = self._features[rows]
            return model(inputs.to(self.device)).cpu()

        size = image_batch(self.config.image_shape, self.device)
        return by_record(predict, len(self.labels), size if self.config.reads_images else 4096)

    def accuracies(self, probabilities: Tensor) -> tuple[float, float]:
        """Plain, and balanced over the classes that the test set has."""
        right = probabilities.argmax(dim=1) == self.labels
        recalls = self.labels.bincount(right.double()) / self.labels.bincount()
        return round(right.double().mean().item(), 6), round(recalls.nanmean().item(), 6)

    def by_class(self, probabilities: np.ndarray) -> list[tuple[object, ...]]:
        """Rows of class, records, sensitivity, specificity and AUROC, each against the rest."""
        rows: list[tuple[object, ...]] = []
        for index, name in enumerate(self.config.classes):
            member, called = self.labels.numpy() == index, probabilities.argmax(axis=1) == index
            inside, outside = probabilities[member, index], np.sort(probabilities[~member, index])
            below = sum(np.searchsorted(outside, inside, side) for side in ("left", "right")) / 2
            ratios = [
                (called[member].sum(), len(inside)),
                ((~called[~member]).sum(), len(outside)),
                (np.sum(below), len(inside) * len(outside)),
            ]
            rows.append((name, len(inside), *(round(a / b, 6) if b else "" for a, b in ratios)))
        return rows
