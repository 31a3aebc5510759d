"""A scorer's best records."""

from torch import Tensor

from fl_al.compute import by_record, public_seed
from fl_al.selection.choice import choose, seeded_hash
from fl_al.selection.plugins import Scorer
from fl_al.selection.pool import Pool, Public, Records


def scores_of(scorer: Scorer, public: Public, records: Records, rows: Tensor) -> Tensor:
    """[N, 2], as `Scorer.scores` gives them. Other records do not even change their rounding."""
    by_content = public.device.type == "cuda" and public.config.model != "linear"
    return by_record(
        lambda batch: scorer.scores(Pool(public, records, rows.index_select(0, batch))),
        len(rows),
        public.batch_size,
        records.digests[rows.numpy()] if by_content else None,
    )


def top(scorer: Scorer, public: Public, records: Records, rows: Tensor, k: int) -> Tensor:
    """At most `k` of `rows`, best first."""
    scores, groups = scores_of(scorer, public, records, rows).T.numpy()
    ties = seeded_hash(records.digests.take(rows.numpy()), public_seed(public.config.seed, "ties"))
    return rows[choose(scores, groups if scorer.group else None, ties, k, scorer.cap(k))]
