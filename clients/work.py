"""A site's private work for one step: a pool statistic, or a round's queries and update."""

import math
from dataclasses import replace

import torch

from fl_al.compute import device_for
from fl_al.models.build import build_model, with_weights
from fl_al.models.descent import shared_step
from fl_al.privacy.accountant import Release
from fl_al.privacy.clipping import ClippedSum
from fl_al.privacy.stream import Stream
from fl_al.selection.pool import Pool, Public, Records
from fl_al.selection.uncertainty import shannon
from fl_al.survey.stage import Stage
from fl_al.survey.survey import Survey
from fl_al.task import Task

from . import diagnostics, oracles
from .holdings import Holdings
from .picking import labelled_set, pick
from .store import Query, State, Store
from .training import NoisyUpdate, train


def measure(stage: Stage, survey: Survey, holdings: Holdings) -> ClippedSum:
    total = stage.nothing(survey)
    for features in holdings.encoded():
        total.values.add_(stage.measure(survey, features.double()).values)
    return total


class Round:
    """One arm's round. The caller saves `state` after `query` and again after `label`."""

    def __init__(self, store: Store, saved: State, index: int, round: int, task: Task) -> None:
        arm, state = store.job.arms[index], saved.arms[index]
        self.site, self.state, self.folder = store.node.site, state, store.arm_folder(arm.folder)
        self.holdings = Holdings.as_joined(store, saved, index)
        self.round, self.survey = round, task.surveys[arm.survey]
        self.weights, self.proxies = task.weights[index], task.proxies.get(index)

    def _pool(self) -> tuple[Public, Records]:
        """Built anew for each use, so that many arms need the memory of one."""
        config = self.holdings.config
        model = with_weights(build_model(config, self.survey.width), self.weights)
        public = Public(config, self.survey, model.to(device_for(config.device)), self.round)
        return public, self.holdings.records(self.survey)

    def query(self) -> None:
        public, records = self._pool()
        for round in 0, self.round:
            if self.state.queried_through < round:
                rows = pick(
                    replace(public, round=round), records, self._closed(), self.site, self.proxies
                )
                self.state.queries += [Query(round, row) for row in rows]
                self.state.queried_through = round

    def label(self) -> None:
        oracles.ask(self.holdings, self.state.queries, self.folder)

    @property
    def waits(self) -> bool:
        return any(query.label is None for query in self.state.queries)

    def _closed(self) -> list[Query]:
        """Every record that has left the pool."""
        return oracles.settled(self.holdings, self.state.queries) + self.state.queries

    def update(self, release: Release, stream: Stream) -> ClippedSum | NoisyUpdate:
        public, records = self._pool()
        new = torch.tensor([q.row for q in self.state.queries if q.round == self.round]).long()
        entropy = math.nan  # a user's model may not take an empty batch
        if len(new):
            entropy = shannon(Pool(public, records, new).probabilities).mean().item()
        rows, labels = labelled_set(self._closed())
        labelled = Pool(public, records, rows)
        update = train(labelled, labels, release, stream)
        config, move = public.config, update.values
        if config.shares_noise:
            step = shared_step(config, self.round, self.survey.final_labels(config))
            move = -config.clients * step * move / config.max_grad_norm
        diagnostics.write_round(self.folder, labelled, labels, entropy, move)
        if config.counts_labels:
            # A swap leaves the count alone, and one record more moves the sum by √2 bounds at
            # most. Both are within the two bounds that are charged, so the count is free.
            count = torch.tensor([len(labels) * config.max_grad_norm], dtype=torch.float64)
            return ClippedSum(torch.cat([update.values, count]), config.max_grad_norm)
        return update
