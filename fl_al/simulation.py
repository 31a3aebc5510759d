"""How one data set stands in for many sites: a test set, a holdout, and a pool for each."""

from dataclasses import dataclass
from operator import attrgetter

import numpy as np
from cachetools import LRUCache, cached

from fl_al.config import Config
from fl_al.data.load import load
from fl_al.data.partition import long_tail, partition
from fl_al.data.patients import apart_from, one_each, people_of
from fl_al.data.records import Dataset, Split
from fl_al.data.scaling import scaling_of
from fl_al.errors import BadInput

TEST_SHARE = 0.2


@dataclass(frozen=True)
class Subset:
    split: Split
    rows: np.ndarray

    @classmethod
    def whole(cls, split: Split) -> Subset:
        return cls(split, np.arange(len(split)))

    @property
    def labels(self) -> np.ndarray:
        return self.split.labels[self.rows]

    def with_labels(self) -> Subset:
        return Subset(self.split, self.rows[self.labels >= 0])


@dataclass(frozen=True)
class Cut:
    """`owners` has the site of each record of `pool`."""

    test: Subset
    holdout: Subset
    pool: Subset
    owners: np.ndarray

    def site(self, site: int) -> Subset:
        return Subset(self.pool.split, self.pool.rows[self.owners == site])


def read(source: str, config: Config, lenient: bool = False) -> Dataset:
    data = load(source, config.classes, config.image_shape or None, config.columns, lenient)  # type: ignore[arg-type]
    return data.scaled(scaling) if (scaling := scaling_of(config)) else data


def pool_of(split: Split, rows: np.ndarray, config: Config) -> np.ndarray:
    """Those of `rows` that sites may use. Both a simulation and a deployed node go by this."""
    return one_each(split, rows, config.seed) if config.unit == "patient" else rows


def given_test_set(config: Config) -> Subset | None:
    if not config.test_data:
        return None
    data = read(config.test_data, config)
    return Subset.whole(data.train if data.test is None else data.test).with_labels()


_CUT_KEYS = attrgetter(
    *("dataset", "test_data", "classes", "image_shape", "holdout", "evaluate", "oracle"),
    *("oracle_model", "seed", "imbalance", "partition", "clients", "alpha"),
    *("columns", "column_centres", "column_spreads", "unit"),
)


@cached(LRUCache(256), key=_CUT_KEYS)
def cut(config: Config) -> Cut:
    data = read(config.dataset, config)
    train = data.train
    test = given_test_set(config)
    if test is None and data.test is not None:
        test = Subset.whole(data.test).with_labels()
    # People are cut, not records, so that nobody is in two splits.
    people, rows = people_of(train), apart_from(train, test.split if test else None)
    labelled = Subset(train, rows).with_labels().rows
    # The test set and the holdout are the same for every seed.
    spare = np.random.default_rng(0).permutation(np.unique(people[labelled]))
    taken = 0
    if test is None:
        taken = round(TEST_SHARE * len(spare))
        test = Subset(train, labelled[np.isin(people[labelled], spare[:taken])])

    held = config.holdout
    if config.needs_holdout:
        held = held or min(5000, max(1, len(spare) // 10))
    if held and taken + held >= len(spare):
        raise BadInput(f"holdout: {held} would leave none of the {len(spare) - taken} records")
    holdout = Subset(train, labelled[np.isin(people[labelled], spare[taken : taken + held])])

    rng = np.random.default_rng(config.seed)
    rows = pool_of(train, rows[~np.isin(people[rows], spare[: taken + held])], config)
    rows = rows[long_tail(train.labels[rows], config.imbalance, rng)]
    named = None if train.sites is None else train.sites[rows]
    owners = partition(
        train.labels[rows], named, config.partition, config.clients, config.alpha, rng
    )
    _, firsts, person = np.unique(people[rows], return_index=True, return_inverse=True)
    owners = owners[firsts][person]
    judged = holdout if config.evaluate == "holdout" else test
    return Cut(judged, holdout, Subset(train, rows), owners)
