import copy
import math
import subprocess
import sys

import pytest
import torch
from torch import nn

from fl_al.config import parse
from fl_al.models import gradients as module
from fl_al.models import samplers
from fl_al.models.build import build_model, input_shape, trainable, weights_of, with_weights
from fl_al.models.descent import loss
from fl_al.models.gradients import clipped_gradients
from fl_al.privacy.clipping import clip

exactly = torch.backends.cudnn.flags(enabled=True, allow_tf32=False)


@pytest.fixture(autouse=True, params=["cpu", "cuda"][: 1 + torch.cuda.is_available()])
def device(request):
    with torch.device(request.param):
        yield


def case(name, count=4):
    torch.manual_seed(0)
    config = parse({"model": name, "classes": "a,b,c", "image-shape": "3,8,8"})
    model = build_model(config, 10)
    with_weights(model, weights_of(model) + 0.01 * torch.randn_like(weights_of(model)))
    return model, torch.rand(count, *input_shape(config, 10)), torch.arange(count) % 3


def ours(model, inputs, labels, bound, *more):
    with clipped_gradients(model, bound, *more) as gradients:
        return gradients([(inputs, labels)]).values


@exactly
def one_by_one(model, inputs, labels, loss=loss):
    rows = []
    for record, label in zip(inputs.split(1), labels.split(1), strict=True):
        value = loss(model(record), label).sum()
        parts = torch.autograd.grad(value, trainable(model), materialize_grads=True)
        rows.append(torch.cat([part.flatten() for part in parts]))
    return torch.stack(rows)


@exactly
def by_opacus(model, inputs, labels):
    from opacus import GradSampleModule

    hooked = GradSampleModule(copy.deepcopy(model).train(), loss_reduction="sum")
    loss(hooked(inputs), labels).sum().backward()
    return torch.cat([p.grad_sample.flatten(1) for p in trainable(hooked)], dim=1)


def assert_sums_agree(model, inputs, reference, dtype):
    """The bound is the median norm, so some records are clipped and some are not."""
    model, inputs, labels = model.to(dtype), inputs.to(dtype), torch.arange(len(inputs)) % 3
    rows = reference(model, inputs, labels)
    bound = rows.norm(dim=1).median().item()
    error = ours(model, inputs, labels, bound) - clip(rows, bound).sum(dim=0)
    assert error.norm() < bound * {torch.float32: 3e-4, torch.float64: 1e-11}[dtype]


def classifier(layer, shape):
    inputs = torch.randn(5, *shape)
    width = layer(inputs)[0].numel()
    return nn.Sequential(layer, nn.Tanh(), nn.Flatten(), nn.Linear(width, 3)), inputs


def frozen(layer, name):
    getattr(layer, name).requires_grad_(False)
    return layer


def twice(layer):
    return nn.Sequential(layer, nn.Tanh(), layer)


def tied(first, second):
    second.weight = first.weight
    return nn.Sequential(first, nn.Tanh(), second)


def after_convolution(layer):
    return nn.Sequential(nn.Conv2d(4, 4, 3), layer)


class Model(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, inputs):
        return self.function(inputs, *self.layers)


def residual(inputs, first, second):
    skip = first(inputs)
    out = second(skip)
    out += skip
    return out.relu_()


IMAGE = 4, 9, 7
LAYERS = {
    "linear": (lambda: nn.Linear(6, 5), [6]),
    "linear without bias": (lambda: nn.Linear(6, 5, bias=False), [6]),
    "linear on 3-D": (lambda: nn.Linear(6, 5), [4, 6]),
    "linear on 4-D": (lambda: nn.Linear(7, 5), IMAGE),
    "frozen weight": (lambda: frozen(nn.Linear(6, 5), "weight"), [6]),
    "frozen bias": (lambda: frozen(nn.Conv2d(4, 6, 3), "bias"), IMAGE),
    "convolution": (lambda: nn.Conv2d(4, 6, 3), IMAGE),
    "one channel": (lambda: nn.Conv2d(1, 6, 5, 2, 2, bias=False), [1, 9, 7]),
    "one pixel out": (lambda: nn.Conv2d(4, 6, (9, 7)), IMAGE),
    "1 by 1": (lambda: nn.Conv2d(4, 6, 1, stride=2), IMAGE),
    "uneven": (lambda: nn.Conv2d(4, 6, (3, 2), (2, 3), (1, 2)), IMAGE),
    "dilated": (lambda: nn.Conv2d(4, 6, 3, 2, 1, dilation=(2, 3)), IMAGE),
    "same": (lambda: nn.Conv2d(4, 6, (3, 5), padding="same"), IMAGE),
    "groups": (lambda: nn.Conv2d(4, 6, 3, 2, 1, groups=2), IMAGE),
    "depthwise": (lambda: nn.Conv2d(4, 4, 3, groups=4), IMAGE),
    "1-D convolution": (lambda: nn.Conv1d(4, 6, 3), [4, 9]),
    "3-D convolution": (lambda: nn.Conv3d(1, 2, 3), [1, *IMAGE]),
    "group norm": (lambda: after_convolution(nn.GroupNorm(2, 4)), IMAGE),
    "layer norm": (lambda: after_convolution(nn.LayerNorm(5)), IMAGE),
    "instance norm": (lambda: after_convolution(nn.InstanceNorm2d(4, affine=True)), IMAGE),
    "no sampler": (lambda: after_convolution(nn.PReLU(4)), IMAGE),
    "transposed": (lambda: after_convolution(nn.ConvTranspose2d(4, 2, 3, 2)), IMAGE),
    "linear twice": (lambda: twice(nn.Linear(6, 6)), [6]),
    "convolution twice": (lambda: twice(nn.Conv2d(4, 4, 3, padding=1)), IMAGE),
    "twice, on two shapes": (lambda: twice(nn.Conv2d(4, 4, 3)), IMAGE),
    "tied": (lambda: tied(nn.Linear(6, 6), nn.Linear(6, 6)), [6]),
    "view": (lambda: Model(lambda x, f: f(x).view(len(x), -1), nn.Conv2d(4, 6, 3)), IMAGE),
}
BEYOND_OPACUS = {
    "reflected": (lambda: nn.Conv2d(4, 6, 3, padding=1, padding_mode="reflect"), IMAGE),
    "in place": (lambda: Model(residual, nn.Conv2d(4, 4, 3), nn.Conv2d(4, 4, 1)), IMAGE),
    "in place on 3-D": (lambda: Model(residual, nn.Linear(6, 6), nn.Linear(6, 6)), [4, 6]),
    "never called": (lambda: Model(lambda x, f, _: f(x), nn.Linear(6, 6), nn.Linear(6, 6)), [6]),
    "output unused": (lambda: Model(lambda x, f: [f(x), f(2 * x)][1], nn.Linear(6, 6)), [6]),
}


@pytest.fixture(params=["ghost", "patches", "groups"])
def form(request, monkeypatch):
    """Each form in turn, whichever is cheaper."""
    monkeypatch.setattr(samplers, "WRITE_COST", math.inf if request.param == "ghost" else 0)
    monkeypatch.setattr(samplers, "LARGE", math.inf if request.param == "patches" else 0)


@pytest.mark.filterwarnings("ignore:Full backward hook")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", LAYERS)
def test_the_sum_equals_that_of_opacuss_plain_hooks(name, dtype, form):
    torch.manual_seed(0)
    make, shape = LAYERS[name]
    assert_sums_agree(*classifier(make(), shape), by_opacus, dtype)


@pytest.mark.parametrize("name", BEYOND_OPACUS)
def test_the_sum_is_right_where_opacuss_plain_hooks_fail(name, form):
    torch.manual_seed(0)
    make, shape = BEYOND_OPACUS[name]
    assert_sums_agree(*classifier(make(), shape), one_by_one, torch.float64)


@pytest.mark.parametrize("name", ["linear", "mlp", "cnn", "resnet18"])
def test_the_sum_is_that_of_each_records_own_clipped_gradient(name):
    model, inputs, labels = case(name, 3)
    with clipped_gradients(model, 0.1) as gradients:
        total = gradients(zip(inputs.split(2), labels.split(2), strict=True)).values
    assert (total - clip(one_by_one(model, inputs, labels).double(), 0.1).sum(dim=0)).norm() < 1e-4


def test_a_batch_too_large_for_one_pass_gives_the_same_sum(monkeypatch):
    model, inputs, labels = case("cnn", 7)
    whole, passes = ours(model, inputs, labels, 0.1), []
    monkeypatch.setattr(module, "MOST_VALUES", 15_000)
    monkeypatch.setattr(module, "GPU_PARTS", 10**7)
    model.register_forward_hook(lambda _, inputs, outputs: passes.append(len(outputs)))
    assert (ours(model, inputs, labels, 0.1) - whole).norm() < 1e-6
    assert sum(passes) == 7 and len(passes) > 1


def test_a_caller_may_bring_its_own_loss():
    model, inputs, labels = case("cnn")
    rows = one_by_one(model, inputs, labels, own := lambda outputs, signs: signs * outputs[:, 0])
    assert (ours(model, inputs, labels, 0.1, own) - clip(rows, 0.1).sum(dim=0)).norm() < 1e-6


@pytest.mark.parametrize("name", ["linear", "mlp", "cnn"])
@pytest.mark.parametrize("value", [1e4, 1e30, math.nan, math.inf])
def test_a_wild_record_moves_the_sum_by_the_bound_at_most(name, value, form):
    model, inputs, labels = case(name)
    inputs[0] = value
    change = ours(model, inputs, labels, 0.1) - ours(model, inputs[1:], labels[1:], 0.1)
    assert change.norm() <= (0.1 if math.isfinite(value) else 0) + 1e-6


def test_a_batch_with_no_sound_record_sums_to_zero(form):
    model, inputs, labels = case("cnn")
    assert not ours(model, inputs * math.nan, labels, 0.1).any()
    assert not ours(model, inputs[:0], labels[:0], 0.1).any()


@pytest.mark.parametrize("gap", [0, 1e-7, 1e-5, 1e-4, 1e-3, 1e-2])
@pytest.mark.parametrize("width", [64, 4096])
def test_products_that_cancel_never_pass_the_bound(gap, width):
    """Two positions with nearly one input and opposite output gradients."""
    torch.manual_seed(0)
    model = nn.Linear(width, 64, bias=False)
    for _ in range(20):
        inputs = 1e4 * (torch.rand(width) + gap * torch.randn(1, 2, width))
        slopes = torch.rand(1, 1, 64) * torch.tensor([[1], [-1]])
        assert ours(model, inputs, slopes, 1.0, torch.mul).norm() <= 1 + 1e-4
        in_two_calls = Model(lambda x, f: torch.stack([f(x[:, 0]), f(x[:, 1])], dim=1), model)
        assert ours(in_two_calls, inputs, slopes, 1.0, torch.mul).norm() <= 1 + 1e-4


@pytest.mark.parametrize("width", [1024, 4096, 50_000])
def test_flat_rows_whose_errors_all_lean_one_way_never_pass_the_bound(width):
    model, slopes = nn.Linear(width, 3, bias=False), torch.tensor([[[1.0] * 3, [-1.0] * 3]])
    for level in range(128, 255):
        inputs = (torch.tensor([level, level + 1]) / 255).view(1, 2, 1).expand(1, 2, width)
        assert 0.099 < ours(model, inputs, slopes, 0.1, torch.mul).norm() <= 0.1 + 1e-5


def test_a_callers_short_products_are_set_aside_for_the_step():
    torch.set_float32_matmul_precision("medium")
    try:
        with clipped_gradients(nn.Linear(4, 2), 1.0) as gradients:
            assert gradients([(torch.ones(1, 4), torch.tensor([0]))]).values.any()
            assert torch.backends.cuda.matmul.fp32_precision == "ieee"
            assert torch.backends.mkldnn.matmul.fp32_precision == "ieee"
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize("positions", [1, 2])
def test_squares_that_underflow_never_pass_the_bound(positions):
    inputs, slopes = torch.full([1, positions, 64], 1e18), torch.full([1, positions, 64], 1e-24)
    assert ours(nn.Linear(64, 64), inputs, slopes, 1e-6, torch.mul).norm() <= 1e-6


def test_the_model_is_left_as_it_was_even_after_an_error():
    model, inputs, labels = case("cnn")
    with pytest.raises(RuntimeError):
        ours(model, inputs[:, :2], labels, 0.1)
    for layer in model.modules():
        assert not (layer.training or layer._forward_hooks or layer._forward_pre_hooks)
    assert all(p.grad is None and p.is_contiguous() for p in model.parameters())


def test_opacuss_slow_imports_wait_until_they_are_needed():
    script = """
import sys, torch
from fl_al.models.gradients import clipped_gradients

def step(*layers):
    with clipped_gradients(torch.nn.Sequential(*layers, torch.nn.Flatten()), 1.0) as gradients:
        assert gradients([(torch.ones(2, 3, 4), torch.arange(2))]).values.any()

step(torch.nn.Linear(4, 4), torch.nn.GroupNorm(1, 3))
assert "opacus.accountants" not in sys.modules and "sympy" not in sys.modules
step(torch.nn.Conv1d(3, 3, 1))
from opacus.validators import ModuleValidator
from opacus import PrivacyEngine
"""
    subprocess.run([sys.executable, "-c", script], check=True)
