"""The one greedy choice, on which the one-swap bound rests. `docs/privacy.md` has the proof."""

import numpy as np

from fl_al.compute import rank_among_equals

SHORTLIST = 20  # records for each pick


def choose(
    scores: np.ndarray, groups: np.ndarray | None, hashes: np.ndarray, k: int, cap: int = 1
) -> np.ndarray:
    """Positions of the best `cap` records of each group, best first, filled up to `k` by score.

    All arrays are [N], with records in the order of their ids. Ties go by hash, then by id, and
    a score that is not a number comes last. One more record changes at most one pick.
    """
    if len(scores) > (many := SHORTLIST * k):  # the head of the order often has k leaders
        head = np.flatnonzero(scores >= -np.partition(-scores, many)[many])
        order = head[np.lexsort((hashes[head], -scores[head]))]
        if len(leaders := order[~_follows(order, groups, cap)]) >= k:
            return leaders[:k]
    order = np.lexsort((hashes, -scores))
    return order[np.argsort(_follows(order, groups, cap), kind="stable")][:k]


def _follows(order: np.ndarray, groups: np.ndarray | None, cap: int) -> np.ndarray:
    """For each place in `order`: whether `cap` records of the same group come before it."""
    return np.zeros(len(order), bool) if groups is None else rank_among_equals(groups[order]) >= cap


def seeded_hash(digests: np.ndarray, seed: int) -> np.ndarray:
    """Uint64 [N]: SplitMix64's finaliser, on each record's content digest and a public seed."""
    mixed = digests ^ np.uint64(seed)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        mixed ^= mixed >> shift
        mixed *= np.uint64(factor)
    return mixed ^ (mixed >> 31)
