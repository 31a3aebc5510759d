"""One whole DP-SGD step: clipping, noise and the update."""

import copy
import warnings
from collections.abc import Iterator
from functools import partial

import psutil
import torch
from opacus import PrivacyEngine
from torch import Tensor, nn
from torch.utils.data import DataLoader

from fl_al.models import architectures
from fl_al.models.build import weights_of, with_weights
from fl_al.models.gradients import clipped_gradients
from fl_al.privacy.stream import Stream

from .timing import DEVICE, Case, Work, medians

BOUND, NOISE, STEP = 1.0, 1.0, 1e-4
BATCHES = 32, 256
# In the other two modes, Opacus gets a convolution's gradients wrong with channels last.
MODES = "hooks", "ghost", "functorch", "functorch channels-last"
PHYSICAL_BATCHES = 8, 32, 256


def discriminator(shape: tuple[int, ...], classes: int) -> nn.Module:
    """The critic of the GAN for 28 pixels."""
    return nn.Sequential(
        nn.Conv2d(shape[0], 32, 5, stride=2, padding=2),
        nn.LeakyReLU(0.2),
        nn.Conv2d(32, 64, 5, stride=2, padding=2),
        nn.LeakyReLU(0.2),
        nn.Flatten(),
        nn.Linear(64 * 7 * 7, classes),
    )


MODELS = {
    "cnn": (architectures.cnn, (1, 28, 28), 10),
    "resnet18": (architectures.resnet18, (3, 32, 32), 10),
    "discriminator": (discriminator, (1, 28, 28), 2),
}


class Addition(nn.Module):
    """A residual block with `out + skip`, since Opacus's hooks forbid torchvision's `+=`."""

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        self.body = nn.Sequential(block.conv1, block.bn1, nn.ReLU(), block.conv2, block.bn2)
        self.skip = block.downsample or nn.Identity()

    def forward(self, inputs: Tensor) -> Tensor:
        return (self.body(inputs) + self.skip(inputs)).relu()


def for_opacus(model: nn.Module) -> nn.Module:
    for name, child in model.named_children():
        setattr(model, name, Addition(child) if hasattr(child, "downsample") else for_opacus(child))
    return model


def ours(gradients, model: nn.Module, inputs: Tensor, labels: Tensor) -> Work:
    """The loop body of a site's local training."""
    stream, weights = Stream(), weights_of(model).to(DEVICE, torch.float64)

    def step() -> None:
        draw = stream.normal_soon(gradients.size, DEVICE)
        total = gradients([(inputs, labels)]).values.add_(draw(), alpha=NOISE * BOUND)
        with_weights(model, weights.sub_(total, alpha=STEP / len(inputs)))

    return step


def without_dp(model: nn.Module, inputs: Tensor, labels: Tensor) -> float:
    """Seconds for an ordinary step, as a yardstick."""
    model = copy.deepcopy(model)
    optimizer = torch.optim.SGD(model.parameters(), STEP)

    def step() -> None:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()

    return medians(step, least=1, spend=1)[0]


class Opacus:
    """Steps in physical batches, as its `BatchMemoryManager` does."""

    def __init__(self, model: nn.Module, mode: str) -> None:
        model, self.criterion = for_opacus(copy.deepcopy(model)).train(), nn.CrossEntropyLoss()
        if mode.endswith("channels-last"):
            model.to(memory_format=torch.channels_last)
        self.model, self.optimizer, *rest = PrivacyEngine().make_private(
            module=model,
            optimizer=torch.optim.SGD(model.parameters(), STEP),
            criterion=self.criterion,
            data_loader=DataLoader(range(1024), batch_size=32),
            noise_multiplier=NOISE,
            max_grad_norm=BOUND,
            poisson_sampling=False,
            grad_sample_mode=mode.split()[0],
        )
        if mode == "ghost":
            self.criterion = rest[0]

    def step(self, inputs: Tensor, labels: Tensor, physical: int, finish: bool = True) -> None:
        for start in range(0, len(inputs), physical):
            rows = slice(start, start + physical)
            self.optimizer.signal_skip_step(not finish or rows.stop < len(inputs))
            self.criterion(self.model(inputs[rows]), labels[rows]).backward()
            self.optimizer.step()
            self.optimizer.zero_grad(set_to_none=True)


def fits(model: nn.Module, mode: str, physical: int) -> bool:
    """Ghost mode holds one layer's per-record gradients, and the others all. Opacus copies them."""
    sizes = [parameter.numel() for parameter in model.parameters()]
    held = 4 * 3 * physical * (max(sizes) if mode == "ghost" else sum(sizes))
    free = (
        torch.cuda.mem_get_info()[0] if DEVICE.type == "cuda" else psutil.virtual_memory().available
    )
    return held < free / 2


def seconds_a_record(model: nn.Module, inputs: Tensor, labels: Tensor) -> dict[tuple, float]:
    times = {}
    for mode in MODES:
        peer = Opacus(model, mode)
        peer.step(inputs[:2], labels[:2], 2)
        for size in filter(partial(fits, model, mode), PHYSICAL_BATCHES):
            trial = partial(peer.step, inputs[:size], labels[:size], size, finish=False)
            times[mode, size] = medians(trial, least=1, spend=0.3)[0] / size
    return times


def cases() -> Iterator[Case]:
    warnings.filterwarnings("ignore", "Secure RNG|Full backward hook")
    for name, (make, shape, classes) in MODELS.items():
        torch.manual_seed(0)
        model = make(shape, classes).to(DEVICE)
        for layer in model.modules():
            if hasattr(layer, "inplace"):
                layer.inplace = False
        inputs = torch.randn(max(BATCHES), *shape, device=DEVICE)
        labels = torch.randint(classes, [max(BATCHES)], device=DEVICE)
        times = seconds_a_record(model, inputs, labels)
        for batch in BATCHES:
            mode, physical = min((way for way in times if way[1] <= batch), key=times.__getitem__)
            peer = partial(Opacus(model, mode).step, inputs[:batch], labels[:batch], physical)
            plain = without_dp(model, inputs[:batch], labels[:batch])
            note = f"{mode}, {physical} records at a time; {plain:.3g} s without DP"
            with clipped_gradients(model, BOUND) as gradients:
                step = ours(gradients, model, inputs[:batch], labels[:batch])
                yield Case(f"{name}-{batch}", step, peer, note)
