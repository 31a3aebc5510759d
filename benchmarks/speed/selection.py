"""From a pool's features and a linear model to one round's picks."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from fl_al_clients.picking import pick
from fl_al_clients.store import Query
from msgspec.structs import replace
from skactiveml import pool
from skactiveml.base import SkactivemlClassifier
from torch import nn

from fl_al.config import parse
from fl_al.selection.pool import DROPOUT, POSTERIOR_SAMPLES, Public, Records
from fl_al.survey.survey import Survey

from .timing import DEVICE, Case

SIZES, WIDTH, CLASSES = (10_000, 100_000), 96, 10
LABELLED, PICKS = 100, 10


class Fitted(SkactivemlClassifier):
    """The same torch model on the same device, so that the peer neither fits nor checks one."""

    def __init__(self, model: nn.Linear) -> None:
        super().__init__(classes=np.arange(CLASSES))
        self.model, self.classes_ = model, self.classes

    def fit(self, X: np.ndarray, y: np.ndarray) -> Fitted:
        return self

    @torch.no_grad()
    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.model(torch.from_numpy(X).to(self.model.weight)).softmax(dim=1).cpu().numpy()

    @torch.no_grad()
    def sample_proba(self, X: np.ndarray) -> np.ndarray:
        masks = F.dropout(torch.ones(POSTERIOR_SAMPLES, 1, WIDTH, device=DEVICE), DROPOUT)
        logits = torch.from_numpy(X).to(masks) @ (self.model.weight * masks).mT
        return logits.softmax(dim=2).cpu().numpy()


def cases() -> Iterator[Case]:
    torch.manual_seed(0)
    centres, model = torch.randn(CLASSES, WIDTH), nn.Linear(WIDTH, CLASSES, bias=False)
    model.weight.data = centres.to(DEVICE)
    fitted = Fitted(model)
    sampling = pool.BatchBALD(sample_predictions_method_name="sample_proba")
    peers = {
        "entropy": partial(pool.UncertaintySampling("entropy").query, clf=fitted, fit_clf=False),
        "coreset": pool.CoreSet().query,
        "badge": partial(pool.Badge().query, clf=fitted, fit_clf=False),
        "batchbald": partial(sampling.query, ensemble=fitted, fit_ensemble=False),
    }
    for size in SIZES:
        labels = torch.arange(size) % CLASSES
        features = F.normalize(centres[labels] + 2 * torch.randn(size, WIDTH))
        records = Records(features, np.arange(size, dtype=np.uint64), images=None)
        queries = [Query(0, row, int(labels[row])) for row in range(LABELLED)]
        known = np.where(np.arange(size) < LABELLED, labels.numpy(), np.nan)
        for name, query in peers.items():
            # With privacy off, a batch selector gets the whole real pool, as the peer does.
            keys = {"selector": name, "privacy": "off", "queries-per-round": PICKS}
            config = parse(keys | {"classes": ",".join(map(str, range(CLASSES)))})
            survey = replace(Survey.blank(WIDTH), size=torch.tensor(size * config.clients))
            public = Public(config, survey, model, round=1)
            ours = partial(pick, public, records, queries, site=0, proxies=None)
            yield Case(
                f"{name}-{size}", ours, partial(query, features.numpy(), known, batch_size=PICKS)
            )
