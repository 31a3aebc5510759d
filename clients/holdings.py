"""The records that a site holds."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from cachetools import LRUCache
from torch import Tensor
from torch.types import Device

from fl_al import codec
from fl_al.compute import by_record, device_for
from fl_al.config import Config
from fl_al.data.patients import apart_from
from fl_al.encoders.features import features_of, images_of
from fl_al.errors import Refusal
from fl_al.selection.pool import Records
from fl_al.simulation import Subset, cut, pool_of, read
from fl_al.survey.survey import Survey
from fl_al.synthetic.mixture import thumbnails

from .node import Node
from .store import State, Store

BATCH = 1024
CHANGED = "this site's images have changed since the run began"

# Shared by all the sites that a worker serves, so that memory follows the workers.
_embeddings: LRUCache[bytes, Tensor] = LRUCache(2**29, getsizeof=lambda t: t.nbytes)


@dataclass(frozen=True)
class Holdings:
    config: Config
    subset: Subset

    @classmethod
    def of(cls, node: Node, config: Config) -> Holdings:
        if node.simulated:
            return cls(config, cut(config).site(node.site))
        data = read(node.data, config, lenient=True)
        named = data.train.patients is not None
        if config.unit == "patient" and len(data.train) and not named:
            raise Refusal("unit is patient, and its data has no patient column")
        if config.unit == "auto" and named:
            raise Refusal("its data has a patient column: set unit to patient, or else to record")
        rows = pool_of(data.train, apart_from(data.train, data.test), config)
        return cls(config, Subset(data.train, rows))

    @classmethod
    def as_joined(cls, store: Store, state: State, arm: int) -> Holdings:
        """Saved picks are row numbers, and ε is for one pool, so it may not change in a run."""
        holdings = cls.of(store.node, store.job.arms[arm].config)
        if holdings.fingerprint != state.pools[arm]:
            raise ValueError(CHANGED)
        return holdings

    def __len__(self) -> int:
        return len(self.subset.rows)

    @property
    def digests(self) -> np.ndarray:
        return self.subset.split.digests[self.subset.rows]

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.digests.tobytes()).hexdigest()

    def ids(self, rows: list[int]) -> list[str]:
        return self.subset.split.ids[self.subset.rows[rows]].tolist()

    def images(self, rows: Tensor, device: Device = "cpu") -> Tensor:
        return images_of(self.subset.split, self.subset.rows[rows.numpy()], device)

    def encode(self) -> np.ndarray:
        """The features of the whole split that these records come from."""
        config = self.config
        return features_of(
            self.subset.split, config.encoder, config.image_size, device_for(config.device)
        )

    def encoded(self) -> Iterator[Tensor]:
        """What the survey reads, in batches: the encoder's outputs, or a mixture's thumbnails."""
        if len(self) and self.config.mode == "synthetic":
            for rows in torch.arange(len(self)).split(BATCH):
                yield thumbnails(self.images(rows))
        elif len(self):
            features = self.encode()
            for start in range(0, len(self), BATCH):
                yield torch.from_numpy(features[self.subset.rows[start : start + BATCH]])

    def records(self, survey: Survey) -> Records:
        key = hashlib.sha256(
            codec.encode([self.fingerprint, self.config.encoder, self.config.image_size, survey])
        ).digest()
        embedded = _embeddings.get(key)
        if embedded is None:
            embedded = self._embed(survey)
            if embedded.nbytes <= _embeddings.maxsize:
                _embeddings[key] = embedded
        return Records(
            embedded, self.digests, partial(self.images, device=device_for(self.config.device))
        )

    def _embed(self, survey: Survey) -> Tensor:
        if not len(self):
            return torch.zeros(0, survey.width)
        features, places = self.encode(), self.subset.rows
        return by_record(
            lambda rows: survey.embed(torch.from_numpy(features[places[rows.numpy()]])),
            len(self),
            BATCH,
        )
