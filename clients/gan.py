"""A site's DP-GAN. Only the critic reads records, through the one DP step."""

import copy
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from msgspec import Struct
from torch import Tensor, nn

from fl_al.compute import device_for
from fl_al.models.build import trainable, weights_of, with_weights
from fl_al.models.gradients import clipped_gradients
from fl_al.privacy.accountant import Release
from fl_al.privacy.stream import Stream
from fl_al.synthetic.networks import Gan

from .holdings import Holdings

CRITIC_STEPS = 5  # for each of the generator's
WEIGHT_LIMIT, PENALTY = 0.01, 10.0  # as WGAN and WGAN-GP have them
NUDGE = 0.01  # the step of the penalty's central difference, as a length in pixel values
MEMORY = 0.95  # of the generator's running average
CHUNK = 256  # images in one pass of the generator


class Training(Struct):
    """A checkpoint. It never leaves the site. `fakes` is the size of every fake batch."""

    fakes: int
    generator: Tensor
    average: Tensor
    critic: Tensor
    step: int = 0
    moments: list[dict[int, dict[str, Tensor]]] = []

    @classmethod
    def start(cls, gan: Gan, fakes: int) -> Training:
        generator = weights_of(gan.generator)
        return cls(fakes, generator, generator.clone(), weights_of(gan.critic))


class Objective(nn.Module):
    """The critic's loss for each record, [B], where real ones have the sign 1 and fakes -1.

    A record is its image [B, 1, C, H, W]. With a gradient penalty, it also holds two points whose
    difference gives the critic's steepest slope between them, which Opacus can differentiate.
    """

    def __init__(self, gan: Gan) -> None:
        super().__init__()
        self.critic, self.logistic = gan.critic, gan.loss == "logistic"

    def forward(self, records: Tensor) -> Tensor:
        return torch.cat([self.critic(images) for images in records.unbind(1)], dim=1)

    def loss(self, outputs: Tensor, signs: Tensor) -> Tensor:
        losses = F.softplus(-signs * outputs[:, 0]) if self.logistic else -signs * outputs[:, 0]
        if outputs.shape[1] == 1:
            return losses
        return losses + PENALTY * ((outputs[:, 1] - outputs[:, 2]) / (2 * NUDGE) - 1) ** 2


def with_probes(critic: nn.Module, real: Tensor, between: Tensor) -> Tensor:
    """Records [B, 3, C, H, W], for a gradient penalty at `between`."""
    between = between.detach().requires_grad_()
    [slope] = torch.autograd.grad(critic(between).sum(), between)
    nudge = NUDGE * F.normalize(slope.flatten(1)).view_as(slope)
    return torch.stack([real, between.detach() + nudge, between.detach() - nudge], dim=1)


class Trainer:
    def __init__(self, gan: Gan, state: Training, holdings: Holdings, stream: Stream) -> None:
        self.gan, self.state, self.holdings, self.stream = gan, state, holdings, stream
        self.device = device_for(holdings.config.device)
        with_weights(gan.generator.to(self.device), state.generator)
        with_weights(gan.critic.to(self.device), state.critic)
        self.judge = copy.deepcopy(gan.critic).eval().requires_grad_(False)  # free of Opacus
        betas = 0.0 if gan.loss == "wasserstein" else 0.5, 0.99
        self.optimisers = [
            torch.optim.Adam(trainable(gan.generator), gan.generator_rate, betas),
            torch.optim.Adam(trainable(gan.critic), gan.critic_rate, betas),
        ]
        for optimiser, moments in zip(self.optimisers, state.moments, strict=False):
            optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})

    def train(self, release: Release, until: int) -> Training:
        gan, state, bound = self.gan, self.state, self.holdings.config.max_grad_norm
        objective, fakes = Objective(gan), None
        with clipped_gradients(objective, bound, objective.loss) as gradients:
            while state.step < until:
                if fakes is None:
                    fakes = self._draw(state.fakes)
                draw = self.stream.normal_soon(gradients.size, self.device)
                total = gradients(self._batches(release, fakes, gradients.batch_size)).values
                total.add_(draw(), alpha=release.noise_multiplier * bound)
                self._step_critic(total / (bound * state.fakes))
                state.step += 1
                if state.step % CRITIC_STEPS == 0:
                    self._step_generator()
                    fakes = None
        state.generator, state.critic = weights_of(gan.generator), weights_of(gan.critic)
        state.moments = [optimiser.state_dict()["state"] for optimiser in self.optimisers]
        return state

    def _batches(
        self, release: Release, fakes: Tensor, size: int
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """A Poisson sample of the pool, then the fakes, whose number does not depend on it."""
        sample = (self.stream.uniform(len(self.holdings)) < release.sample_rate).nonzero()[:, 0]
        for rows in sample.split(size) if len(sample) else ():
            real = self.holdings.images(rows, self.device)
            records = real[:, None]
            if self.gan.loss == "wasserstein-gp":  # each record gets a secret fake of its own
                mix = self.stream.uniform(len(real), 1, 1, 1).to(real)
                records = with_probes(self.judge, real, real.lerp(self._draw(len(real)), mix))
            yield records, real.new_ones(len(real))
        for images in fakes.split(size):
            yield images[:, None], -images.new_ones(len(images))

    def _latents(self, count: int) -> tuple[Tensor, ...]:
        return (
            self.stream.normal(count, self.gan.latent_size, device=self.device).float().split(CHUNK)
        )

    @torch.no_grad()
    def _draw(self, count: int) -> Tensor:
        return torch.cat([self.gan.generator(latents) for latents in self._latents(count)])

    def _step_critic(self, gradient: Tensor) -> None:
        parameters = trainable(self.gan.critic)
        parts = gradient.split([parameter.numel() for parameter in parameters])
        for parameter, part in zip(parameters, parts, strict=True):
            parameter.grad = part.view_as(parameter).to(parameter)
        self.optimisers[1].step()
        if self.gan.loss == "wasserstein":
            for parameter in parameters:
                parameter.data.clamp_(-WEIGHT_LIMIT, WEIGHT_LIMIT)
        self.judge.load_state_dict(self.gan.critic.state_dict())

    def _step_generator(self) -> None:
        self.optimisers[0].zero_grad()
        for latents in self._latents(2 * CHUNK):
            verdicts = self.judge(self.gan.generator(latents))
            (F.softplus(-verdicts) if self.gan.loss == "logistic" else -verdicts).mean().backward()
        self.optimisers[0].step()
        self.state.average = weights_of(self.gan.generator).lerp(self.state.average, MEMORY)
