"""Who labels a site's queries."""

from pathlib import Path

import numpy as np
import torch

from fl_al.labellers import class_scores
from fl_al.labelling.desk import Desk
from fl_al.labelling.sheet import SKIPPED, Entry, Sheet

from .holdings import Holdings
from .store import Query


def settled(holdings: Holdings, queries: list[Query]) -> list[Query]:
    """Records that are never asked about: those a person has labelled, or that have no answer."""
    labels, oracle = holdings.subset.labels, holdings.config.oracle
    closed = {"human": labels >= 0, "labels": labels < 0}.get(oracle, np.zeros(len(labels), bool))
    closed[[query.row for query in queries]] = False
    return [Query(0, row, int(labels[row])) for row in np.flatnonzero(closed).tolist()]


def ask(holdings: Holdings, queries: list[Query], folder: Path) -> None:
    """Fills in the labels of the waiting queries, unless a person has yet to give them all."""
    sheet = Sheet(folder, holdings.config.classes)
    if holdings.config.oracle == "human":
        images, rows = holdings.subset.split.images, holdings.subset.rows
        answered = Desk(folder, sheet).ask(
            _entries(holdings, queries), lambda place: images[rows[queries[place].row]]
        )
        for query, entry in zip(queries, answered or (), strict=False):
            query.label = entry.label
        return None
    for query in queries:
        if query.label is None:
            query.label = _stand_in(holdings, query.row)
    return sheet.write(_entries(holdings, queries), by_hand=False)


def _entries(holdings: Holdings, queries: list[Query]) -> list[Entry]:
    ids = holdings.ids([query.row for query in queries])
    return [Entry(query.round, id, query.label) for query, id in zip(queries, ids, strict=True)]


def _stand_in(holdings: Holdings, row: int) -> int:
    """One record at a time, so that a label cannot depend on the other queries."""
    if holdings.config.oracle == "labels":
        return max(int(holdings.subset.split.labels[holdings.subset.rows[row]]), SKIPPED)
    return int(class_scores(holdings.config, holdings.images(torch.tensor([row]))).argmax())
