"""One arm as the server sees it: a model that opened sums move."""

from functools import cached_property

import torch
from torch import Tensor, nn

from fl_al.config import Config
from fl_al.models.build import build_model, weights_of, with_weights
from fl_al.models.descent import shared_step
from fl_al.privacy.accountant import epsilon
from fl_al.privacy.plan import plan
from fl_al.selection.plugins import Selector, find
from fl_al.selection.pool import Public
from fl_al.selection.proxies import pick_proxies
from fl_al.survey.survey import Survey

from .checkpoint import Progress, Row
from .evaluation import TestSet


class Learner:
    def __init__(
        self, config: Config, survey: Survey, progress: Progress, test: TestSet | None
    ) -> None:
        self.config, self.survey, self.progress, self.test = config, survey, progress, test
        self._tested: tuple[Tensor, Tensor] | None = None

    @cached_property
    def _model(self) -> nn.Module:
        return build_model(self.config, self.survey.width)

    @property
    def weights(self) -> Tensor:
        saved = self.progress.weights
        return weights_of(self._model) if saved is None else saved

    @property
    def model(self) -> nn.Module:
        return with_weights(self._model, self.weights)

    @property
    def offsets(self) -> Tensor:
        """[classes], to add to logits for prediction: Menon et al.'s (2021) logit adjustment.

        Clipped steps leave logits that are not calibrated, so it goes by their own scale. Only
        classes below an even share are raised, since the shares of the others are mostly noise.
        """
        config = self.config
        if config.reads_images or config.mode == "synthetic":
            return torch.zeros(len(config.classes))
        public = Public(config, self.survey, self.model, 0)
        shortfall = -(len(config.classes) * public.class_shares).log().clamp(max=0)
        return (config.balance * public.logit_scale * shortfall).cpu()

    def probabilities(self) -> Tensor:
        """[N, classes], on the test set. The last round's serve the run's outputs too."""
        assert self.test
        if not (self._tested and self._tested[0] is self.weights):
            logits = self.test.logits(self.model) + self.offsets
            self._tested = self.weights, logits.softmax(dim=1)
        return self._tested[1]

    def proxies(self, round: int) -> Tensor | None:
        """What a `@selector` picks under record privacy, for the sites to match."""
        selector, picked = find(self.config.selector), self.progress.proxies
        if self.config.privacy != "record" or not isinstance(selector, Selector):
            return None
        if not self.config.queries_per_round:
            return None
        if round not in picked:
            earlier = torch.cat([self.survey.draw(0), *picked.values()])
            public = Public(self.config, self.survey, self.model, round)
            picked[round] = pick_proxies(selector, public, earlier)
        return picked[round]

    def step(self, round: int, total: Tensor, sites: int) -> None:
        config = self.config
        if config.counts_labels:
            unplanned = total[-1].item() - config.clients * config.site_labels(round)
            move = -shared_step(config, round, config.labels + max(0, unplanned)) * total[:-1]
        elif config.shares_noise:
            move = -shared_step(config, round, self.survey.final_labels(config)) * total
        else:  # the mean of the local models; under client privacy it came in units of the bound
            move = total / sites * (config.max_grad_norm if config.privacy == "client" else 1)
        self.progress.weights = (self.weights + move).float()

    def record(self, round: int, sites: int, seconds: float) -> None:
        """A round's row, less its accuracies."""
        config = self.config
        # Where the data decides when to stop, only the whole plan is a guarantee.
        so_far = (
            release for release in plan(config) if release.round <= round or config.may_stop_early
        )
        spent = epsilon(so_far, config.delta) if config.has_guarantee else None
        labels = config.clients * config.site_labels(round)
        if config.all_labels:
            labels = int(self.survey.final_labels(config))
        self.progress.rows.append(Row(round, labels, None, None, spent, sites, seconds))

    def assess(self) -> Row:
        """The last row, with the accuracies of the model as it stands."""
        row = self.progress.rows[-1]
        if self.test:
            row.accuracy, row.balanced_accuracy = self.test.accuracies(self.probabilities())
        return row
