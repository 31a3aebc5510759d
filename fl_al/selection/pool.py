"""What a selector sees."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fl_al.compute import by_record, image_batch, public_seed, seeded
from fl_al.config import Config
from fl_al.encoders.pixels import Pixels
from fl_al.errors import BadInput
from fl_al.models.build import trainable
from fl_al.models.ensemble import Ensemble
from fl_al.selection.choice import choose, seeded_hash
from fl_al.survey.survey import Survey

BLOCK = 1024  # records
POSTERIOR_SAMPLES, DROPOUT = 16, 0.25
RIDGE = 0.01  # beside a second moment whose trace is 1
SHARPNESS = 50.0  # a sample's logit for each unit of cosine between weights and hidden layer


@dataclass(frozen=True)
class Public:
    """All that a score may depend on, besides its own record."""

    config: Config
    survey: Survey
    model: nn.Module
    round: int

    @cached_property
    def device(self) -> torch.device:
        return next(self.model.parameters()).device

    @cached_property
    def batch_size(self) -> int:
        """Large pools get large batches. It goes by the released size: the true one is data."""
        if self.config.reads_images:
            return max(256, self.model_batch)
        blocks = math.ceil(self.survey.size.item() / self.config.clients / BLOCK)
        most = min(12, max(1, 128 // len(self.config.classes)))
        return BLOCK * math.ceil(blocks / math.ceil(blocks / most))

    @cached_property
    def model_batch(self) -> int:
        """The records that the model takes at once. It divides `batch_size`."""
        config = self.config
        return (
            image_batch(config.image_shape, self.device) if config.reads_images else self.batch_size
        )

    @cached_property
    def centres(self) -> Pool:
        """The cell centres. Weighted by `cell_shares`, they stand for all the sites' pools."""
        survey, pixels = self.survey, Pixels(self.config.image_shape or (1, 1, 1))
        rows = torch.arange(len(survey.centres))
        encoded = cache(lambda: survey.unproject(survey.centres))
        records = Records(
            survey.with_place(survey.centres),
            rows.numpy().astype(np.uint64),
            lambda rows: pixels.invert(encoded()[rows]),
        )
        return Pool(self, records, rows)

    @property
    def cell_shares(self) -> Tensor:
        return (self.survey.counts / self.survey.counts.sum()).to(self.device)

    @cached_property
    def class_shares(self) -> Tensor:
        """[classes]. A class too small to win a cell may still hold about two cells' records."""
        classes, calls = len(self.config.classes), self.centres.logits.argmax(dim=1)
        shares = self.cell_shares @ F.one_hot(calls, classes).float()
        return shares + max(0.1 / classes, 2 / len(calls))

    @cached_property
    def logit_scale(self) -> Tensor:
        """[]: how far a usual record's highest logit lies above its mean one."""
        logits = self.centres.logits
        return self.cell_shares @ (logits.amax(dim=1) - logits.mean(dim=1))

    @cached_property
    def precision(self) -> Tensor:
        """[d, d]: the inverse of the features' second moment."""
        features = self.centres.features
        moment = features.T @ (self.cell_shares[:, None] * features)
        return (moment + RIDGE * torch.eye(len(moment), device=self.device)).inverse()


@dataclass(frozen=True)
class Records:
    """Real records or proxies: embeddings [N, d], content digests [N], and images by row."""

    features: Tensor
    digests: np.ndarray
    images: Callable[[Tensor], Tensor]


class Pool:
    """N unlabelled records. Each tensor is computed when first asked for, on the model's device."""

    def __init__(
        self,
        public: Public,
        records: Records,
        rows: Tensor,
        labelled: tuple[Tensor, Tensor] | None = None,
    ) -> None:
        self._public, self._records, self._rows, self._labelled = public, records, rows, labelled
        self.config, self.survey = public.config, public.survey
        self.model, self.round = public.model, public.round

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, positions: Tensor) -> Pool:
        """The pool of just these records."""
        return Pool(self._public, self._records, self._rows[positions.cpu()], self._labelled)

    def under(self, model: nn.Module) -> Pool:
        """The same records, as another model sees them."""
        return Pool(replace(self._public, model=model), self._records, self._rows, self._labelled)

    def best(self, scores: Tensor, k: int, one_per: Tensor | None = None) -> Tensor:
        """Positions of the `k` highest scores [N], each group's best first. Ties go by `random`."""
        groups = None if one_per is None else one_per.cpu().numpy()
        ties = self.random.cpu().numpy()
        return torch.from_numpy(choose(scores.detach().cpu().numpy(), groups, ties, k))

    @cached_property
    def features(self) -> Tensor:
        """[N, d], of unit length: the encoder's output, as the released statistics embed it."""
        every = self._records.features
        return every.index_select(0, self._rows.to(every.device)).to(self._public.device)

    @cached_property
    def inputs(self) -> Tensor:
        """What the model takes: `features`, or images [N, C, H, W] in [0, 1]."""
        if not self.config.reads_images:
            return self.features
        return self._records.images(self._rows).to(self._public.device)

    @cached_property
    def cells(self) -> Tensor:
        """[N]: each record's nearest released cell centre."""
        return self._each(lambda part: self.survey.cell_of(part.features))

    @cached_property
    def leverage(self) -> Tensor:
        """[N]: high where `features` point along directions that few records share."""
        return ((self.features @ self._public.precision) * self.features).sum(dim=1)

    @property
    def class_shares(self) -> Tensor:
        """[classes]: how the global model divides the released cells among the classes."""
        return self._public.class_shares

    @cached_property
    def rivals(self) -> tuple[Tensor, Tensor]:
        """The two highest `logits` and their classes, each [N, 2]."""
        first, likeliest = self.logits.max(dim=1, keepdim=True)
        second, runner_up = self.logits.scatter(1, likeliest, -torch.inf).max(dim=1, keepdim=True)
        return torch.cat([first, second], dim=1), torch.cat([likeliest, runner_up], dim=1)

    @cached_property
    def logits(self) -> Tensor:
        """[N, classes], under the global model."""
        return self.logits_of(self.model)

    @cached_property
    def probabilities(self) -> Tensor:
        """[N, classes], under the global model."""
        return _softmax(self.logits.T)

    def logits_of(self, model: nn.Module) -> Tensor:
        """[N, classes], under any model, in bounded memory."""
        return self._each(lambda part: model(part.inputs))

    @cached_property
    def hidden(self) -> Tensor:
        """[N, h]: what enters the model's last linear layer."""
        seen: list[Tensor] = []

        def forward(part: Pool) -> Tensor:
            self.model(part.inputs)
            return seen.pop().flatten(1)

        with self._last_layer.register_forward_pre_hook(lambda _, given: seen.append(given[0])):
            return self._each(forward)

    @cached_property
    def samples(self) -> Tensor:
        """[S, N, classes]: probabilities under S posterior samples.

        MC dropout (Gal and Ghahramani, 2016) before the last layer. The masks are public and
        the same for all records, so each sample is one model. Clipped steps leave a model far too
        unsure, and its samples then differ most where it is surest. So the logits are rescaled,
        by the lengths of the weights and of the record's own hidden layer.

        An ensemble's samples are its members.
        """
        if isinstance(self.model, Ensemble):
            return torch.stack([self.logits_of(member) for member in self.model]).softmax(dim=2)
        with seeded(self.config.seed, self.round, "dropout"):
            masks = F.dropout(torch.ones(POSTERIOR_SAMPLES, self.hidden.shape[1]), DROPOUT)
        layer = self._last_layer
        weights = (layer.weight - layer.weight.mean(dim=0)).detach()
        lengths = (weights.norm(dim=1).mean() * self.hidden.norm(dim=1)).clamp(min=1e-12)
        bias = 0 if layer.bias is None else layer.bias.detach()[:, None]
        logits = (weights * masks.to(weights)[:, None]) @ self.hidden.T + bias
        return _softmax(logits * (SHARPNESS / lengths))

    @cached_property
    def errors(self) -> Tensor:
        """[N, classes]: the logits' gradient, were the likeliest class the label."""
        return self.probabilities - F.one_hot(self.logits.argmax(dim=1), self.logits.shape[1])

    @cached_property
    def gradient_embeddings(self) -> Tensor:
        """[N, classes × h]: the last layer's gradient, the outer product `errors` × `hidden`."""
        return (self.errors[:, :, None] * self.hidden[:, None]).flatten(1)

    @cached_property
    def random(self) -> Tensor:
        """[N], uniform in [0, 1): a hash of each record's content, the seed and the round."""
        seed = public_seed(self.config.seed, self.round, "random")
        hashes = seeded_hash(self._records.digests[self._rows.numpy()], seed)
        return torch.from_numpy((hashes >> 11) / 2**53).to(self._public.device)

    @cached_property
    def labelled(self) -> Pool:
        """The records labelled so far. For a `@selector` only."""
        return Pool(self._public, self._records, self._labelled_set()[0])

    @cached_property
    def labels(self) -> Tensor:
        """The classes of `labelled`. For a `@selector` only."""
        return self._labelled_set()[1].to(self._public.device)

    @cached_property
    def local_model(self) -> nn.Module:
        """A copy of the global model, trained on `labelled`. For a `@selector` only."""
        model = copy.deepcopy(self.model)
        optimiser = torch.optim.Adam(trainable(model), lr=1e-3 if self.config.reads_images else 0.1)
        with torch.enable_grad():
            for _ in range(30 if len(self.labelled) else 0):
                batch = torch.randperm(len(self.labelled))[:256]
                optimiser.zero_grad()
                F.cross_entropy(model(self.labelled[batch].inputs), self.labels[batch]).backward()
                optimiser.step()
        return model

    def _labelled_set(self) -> tuple[Tensor, Tensor]:
        if self._labelled is None:
            raise BadInput("a @scorer gets no labelled set; make it a @selector")
        return self._labelled

    @property
    def _last_layer(self) -> nn.Linear:
        layers = [layer for layer in self.model.modules() if isinstance(layer, nn.Linear)]
        if not layers or layers[-1].out_features != len(self.config.classes):
            raise BadInput("it needs a model whose last layer is an nn.Linear")
        return layers[-1]

    def _each(self, function: Callable[[Pool], Tensor]) -> Tensor:
        size = self._public.model_batch
        if len(self) > size:
            return by_record(lambda positions: function(self[positions]), len(self), size)
        with torch.no_grad():
            return function(self)


def _softmax(logits: Tensor) -> Tensor:
    """[..., classes, N] to [..., N, classes].

    With the records innermost in memory, this and later sums over few classes are vectorised.
    Unlike torch's own, it rounds a record alike at every position. The floor avoids subnormal
    numbers, which are slow.
    """
    logits = logits.contiguous()
    powers = (logits - logits.amax(dim=-2, keepdim=True)).clamp_(min=-60).exp_()
    return (powers / powers.sum(dim=-2, keepdim=True)).mT
