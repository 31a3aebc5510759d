"""Decoded data, as the rest of the program sees it."""

from dataclasses import dataclass, replace

import numpy as np

from fl_al.data.scaling import Scaling

type Shape = tuple[int, int, int]
"""An image's channels, height and width."""

MISSING = -1
"""The label of a record that has none."""


@dataclass(frozen=True)
class Split:
    images: np.ndarray
    """uint8 [N, C, H, W] with C 1 or 3: a read-only memory map of the cache.

    Rows of features are float64 [N, 1, 1, columns], as they were given.
    """
    labels: np.ndarray
    """int64 [N]: an index into the classes, or `MISSING`."""
    digests: np.ndarray
    """uint64 [N]: a hash of that record's pixels alone."""
    ids: np.ndarray
    """str [N]: the row number, or the file's relative path."""
    sites: np.ndarray | None
    """str [N], or None where the data names no sites."""
    fingerprint: str
    """A hash of the image shape and of all digests, in order."""
    patients: np.ndarray | None = None
    """str [N], or None where the data names no people."""
    scaling: Scaling | None = None
    """For rows of features: how a run brings them between 0 and 1."""

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True)
class Dataset:
    train: Split
    test: Split | None
    classes: tuple[str, ...]
    columns: tuple[str, ...] = ()

    def scaled(self, scaling: Scaling) -> Dataset:
        def marked(split: Split) -> Split:
            return replace(split, scaling=scaling, fingerprint=scaling.mark(split.fingerprint))

        test = None if self.test is None else marked(self.test)
        return replace(self, train=marked(self.train), test=test)
