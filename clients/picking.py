"""Which of a site's records to ask about."""

import numpy as np
import torch
from torch import Tensor

from fl_al.compute import seeded
from fl_al.selection.plugins import Scorer, find
from fl_al.selection.pool import Pool, Public, Records
from fl_al.selection.proxies import matcher
from fl_al.selection.ranking import top

from .store import Query


def labelled_set(queries: list[Query]) -> tuple[Tensor, Tensor]:
    """Rows and labels. Skipped records are in neither this nor the pool."""
    pairs = [(q.row, q.label) for q in queries if q.label is not None and q.label >= 0]
    rows, labels = torch.tensor(pairs, dtype=torch.long).view(-1, 2).T
    return rows, labels


def pick(
    public: Public, records: Records, queries: list[Query], site: int, proxies: Tensor | None
) -> list[int]:
    """Rows for `public.round`. Round 0 takes the initial labels, at random."""
    config = public.config
    free = np.ones(len(records.digests), dtype=bool)
    free[[query.row for query in queries]] = False
    rows = torch.from_numpy(np.flatnonzero(free))
    if config.all_labels:
        return rows.tolist()
    k = min(len(rows), config.queries_per_round if public.round else config.initial_labels)
    if k == 0:
        return []

    plugin = find(config.selector if public.round else "random")
    if not isinstance(plugin, Scorer):
        if config.privacy != "record":
            with seeded(config.seed, public.round, site):
                pool = Pool(public, records, rows, labelled_set(queries))
                return rows[plugin.pick(pool, k)].tolist()
        assert proxies is not None
        k = min(k, -(-len(proxies) // config.clients))
        plugin = matcher(public.survey.embed(proxies), site, config.clients)
    return top(plugin, public, records, rows, k).tolist() if k else []
