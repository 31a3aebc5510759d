"""The auditor as the server: real sites and real secure sums, under a history of its own choice."""

import secrets
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fl_al.compute import seeded
from fl_al.config import Config
from fl_al.encoders.features import build_encoder
from fl_al.engines.inline import InlineGrid, simulated_nodes
from fl_al.errors import RunFailed
from fl_al.files import ERROR_FILE
from fl_al.job import Arm, Job
from fl_al.messages import Address
from fl_al.models.build import build_model, trainable, weights_of
from fl_al.preparation import blank_survey
from fl_al.privacy.plan import plan
from fl_al.references import follow
from fl_al.selection.plugins import Selector, find
from fl_al.selection.pool import Public
from fl_al.selection.proxies import pick_proxies
from fl_al.survey.stages import STAGES
from fl_al.survey.survey import Survey
from fl_al.task import Task

SITES, SECURE_SUM = "fl_al_strategies.sites:Sites", "fl_al_strategies.summing:SecureSum"
MOST_ARMS, MOST_VALUES = 100, 2**22  # in one sum
MEMORY, ROOM = Path("/dev/shm"), 2**31


@dataclass(frozen=True)
class History:
    """What the server tells the sites, whatever they answer. `proxies` are by round."""

    survey: Survey
    weights: Tensor
    proxies: dict[int, Tensor]

    @classmethod
    def against(cls, config: Config, images: Tensor) -> History:
        """A blank survey, and a model that is torn between the first two classes on `images`.

        The two labels then give one image opposite gradients, so that a swap moves a sum furthest.
        """
        survey = blank_survey(config, simulated=True)
        model = build_model(config, survey.width)
        if not config.reads_images:
            encoder = build_encoder(config.encoder, config.image_size, config.image_shape)
            with torch.no_grad():
                images = survey.embed(encoder(images))
        _make_torn(model, images, config)
        proxies: dict[int, Tensor] = {}
        if config.privacy == "record" and isinstance(selector := find(config.selector), Selector):
            for round in range(1, config.rounds + 1):
                earlier = torch.cat([survey.draw(0), *proxies.values()])
                public = Public(config, survey, model, round)
                proxies[round] = pick_proxies(selector, public, earlier)
        return cls(survey, weights_of(model), proxies)

    def task(self, round: int, arms: range) -> Task:
        if not round:
            return Task(dict.fromkeys(arms, self.survey), {}, {})
        proxies = dict.fromkeys(arms, self.proxies[round]) if self.proxies else {}
        return Task(dict.fromkeys(arms, self.survey), dict.fromkeys(arms, self.weights), proxies)

    def size(self, step: int) -> int:
        """The values in one arm's release."""
        in_survey = step < len(STAGES)
        return len(STAGES[step].nothing(self.survey).values if in_survey else self.weights)

    def most_arms(self, steps: Sequence[int]) -> int:
        return max(1, min(MOST_ARMS, MOST_VALUES // max(map(self.size, steps))))


def _make_torn(model: nn.Module, inputs: Tensor, config: Config) -> None:
    """It starts from jittered weights, so that the records' scores are not all tied."""
    rate = 1e-3 if config.reads_images else 0.03
    target = torch.zeros(len(inputs), len(config.classes))
    target[:, :2] = 0.5
    with seeded(config.seed, "torn"), torch.no_grad():
        for weights in trainable(model):
            weights.add_(rate * torch.randn_like(weights))
    optimiser = torch.optim.Adam(trainable(model), lr=rate)
    for _ in range(60):
        optimiser.zero_grad()
        F.cross_entropy(model(inputs), target).backward()
        optimiser.step()


class Server:
    """Drives one job in `folder`, with an arm for each of `configs` and nothing shared by two."""

    def __init__(self, folder: Path, configs: Sequence[Config], history: History) -> None:
        self.folder, self.history, self.config = folder, history, configs[0]
        self.arms = range(len(configs))
        arms = [Arm(str(index), config, index) for index, config in enumerate(configs)]
        job = Job(secrets.token_hex(8), arms, simulated=True)
        folder.mkdir(parents=True, exist_ok=True)
        grid = InlineGrid(simulated_nodes(self.config.clients), {"quiet": True})
        self.sites = follow(SITES, "audit")(grid, self.config.timeout)
        self.sum = follow(SECURE_SUM, "audit")(self.sites, job, Address(job.id, str(folder)))

    def open(self, step: int) -> Tensor:
        """The honest sites' sum, [arms, size]. The server could subtract the others' part."""
        config, size = self.config, len(self.arms) * self.history.size(step)
        task = self.history.task(plan(config)[step].round, self.arms)
        try:
            cohort, messages = self.sum.request(step, task, range(config.honest, config.clients))
            collected = self.sum.collect(cohort, self.sites.exchange(messages), size)
            return self.sum.open(collected).view(len(self.arms), -1)
        except RunFailed as failure:
            errors = self.folder.glob(f"sites/*/{ERROR_FILE}")
            causes = {path.read_text(encoding="utf-8").partition("\n\n")[0] for path in errors}
            raise RunFailed(f"the audit stopped: {'; '.join(causes) or failure}") from failure


@contextmanager
def serving(configs: Sequence[Config], history: History) -> Iterator[Server]:
    """The sites write several files in each trial. On a disk, that takes most of the time."""
    in_memory = MEMORY.is_dir() and shutil.disk_usage(MEMORY).free > ROOM
    with tempfile.TemporaryDirectory(
        prefix="fl-al-audit-", dir=MEMORY if in_memory else None
    ) as folder:
        yield Server(Path(folder), configs, history)
