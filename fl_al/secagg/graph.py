"""Which sites mask with each other and hold each other's shares (Bell et al., 2020).

The sites stand in a ring, in a fresh public order for each sum, and a site's neighbours are the
nearest on either side. Small runs, and those that trust few sites, get all pairs.
"""

import math
from collections.abc import Collection, Mapping
from functools import cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from fl_al.privacy.stream import Stream

FAILURE = 2.0**-40  # for each sum, where who colludes or drops out does not depend on the order
LEAST_DEGREE = 20  # where fewer would do, a margin against more colluders than were assumed


class Density(NamedTuple):
    """A site has `degree` neighbours. With it they hold its secrets, and `shares` give one."""

    degree: int
    shares: int


def threshold(sites: int, honest: int) -> int:
    """The fewest sites whose sum may be opened."""
    return sites // 2 + 1 if honest == 1 else max(honest, sites - honest + 1)


@cache
def density(sites: int, honest: int) -> Density:
    """The lowest degree at which each of four events has a chance of `FAILURE` / 4 at most.

    Colluders hold enough shares of some secret. Colluders and dropouts cut the ring in two. Some
    neighbourhood has too few survivors. Some neighbourhood has too few helpers.
    """
    least = threshold(sites, honest)
    untrusted, absent = sites - honest, sites - least
    for degree in range(LEAST_DEGREE, sites - 1, 2):
        shares = degree + 1 - _most_among(degree + 1, absent, sites)
        # A cut takes two gaps, each of half a neighbourhood.
        cut = math.comb(sites, 2) * math.comb(untrusted, degree) / math.comb(sites, degree)
        if cut <= FAILURE / 4 and shares > _most_among(degree + 1, untrusted, sites):
            return Density(degree, shares)
    return Density(sites - 1, least)


def _most_among(size: int, marked: int, sites: int) -> int:
    """The most `marked` sites in any one neighbourhood: a hypergeometric tail, over all sites."""
    counts = range(min(size, marked), max(0, size - (sites - marked)) - 1, -1)
    ways = _log_comb(sites, size)
    tails = accumulate(
        math.exp(_log_comb(marked, count) + _log_comb(sites - marked, size - count) - ways)
        for count in counts
    )
    return next(c for c, tail in zip(counts, tails, strict=True) if sites * tail > FAILURE / 4)


def _log_comb(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


class Graph:
    """The server and every site each work it out from public values."""

    def __init__(self, sites: int, honest: int, *seed: int | str) -> None:
        self.sites, self.threshold = sites, threshold(sites, honest)
        self.degree, self.shares = density(sites, honest)
        self._order = Stream.insecure("graph", *seed).words(sites).argsort(kind="stable")
        self._places = self._order.argsort()

    def around(self, site: int) -> list[int]:
        """The site and its neighbours, by id."""
        if self.degree == self.sites - 1:
            return list(range(self.sites))
        places = self._places[site] + np.arange(-self.degree // 2, self.degree // 2 + 1)
        return sorted(self._order[places % self.sites].tolist())

    def near[T](self, site: int, by_site: Mapping[int, T]) -> dict[int, T]:
        return {other: by_site[other] for other in self.around(site) if other in by_site}

    def suffice(self, present: Collection[int]) -> bool:
        """Whether they reach the threshold, give each neighbourhood its shares, and are connected.

        The masks of a part that was cut off would cancel, and show that part's sum.
        """
        here = np.isin(self._order, list(present))
        running = np.concatenate([[0], here, here[: self.degree]]).cumsum()
        fewest = (running[self.degree + 1 :] - running[: self.sites]).min()
        places = np.flatnonzero(here)
        gaps = np.diff(places, append=places[:1] + self.sites) > self.degree // 2
        joined = self.degree == self.sites - 1 or gaps.sum() < 2
        return bool(len(places) >= self.threshold and fewest >= self.shares and joined)
