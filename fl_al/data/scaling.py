"""Columns of any scale as levels between 0 and 1, by public numbers alone."""

import hashlib
from dataclasses import dataclass

import numpy as np

from fl_al.config import Config

REACH = 3  # in spreads: levels are nearly linear within it, and tame the outliers beyond it


@dataclass(frozen=True)
class Scaling:
    centres: tuple[float, ...]
    spreads: tuple[float, ...]

    @classmethod
    def of(cls, public: np.ndarray) -> Scaling:
        """From rows [N, columns] that no site holds. A few wild values move neither number."""
        low, high = np.quantile(public, [0.02, 0.98], axis=0, method="nearest")
        tamed = public.clip(low, high)
        centres = np.where(low == high, low, tamed.mean(axis=0))
        spreads = np.where(low == high, np.ptp(public, axis=0), tamed.std(axis=0))
        spreads = np.where(spreads > 0, spreads, np.maximum(np.abs(centres), 1))
        return cls(tuple(centres.tolist()), tuple(spreads.tolist()))

    def mark(self, fingerprint: str) -> str:
        return hashlib.blake2b(repr((fingerprint, self)).encode(), digest_size=16).hexdigest()


def scaling_of(config: Config) -> Scaling | None:
    return Scaling(config.column_centres, config.column_spreads) if config.column_centres else None
