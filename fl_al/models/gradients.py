"""The one DP step's first half: per-record gradients through Opacus, clipped and summed.

One backward pass finds the gradient of each layer's output, and of no weight. Our samplers turn
those into norms and the clipped sum. Opacus's hooks serve every other layer, and any that shares
its weights with another or is called on inputs of several shapes.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd.graph import GradientEdge, get_gradient_edge

from fl_al.deferred import defer
from fl_al.models import descent
from fl_al.models.build import trainable
from fl_al.models.samplers import SAMPLERS, Samples, Whole, together
from fl_al.privacy.clipping import ClippedSum

defer("opacus")  # its accountants and distributed optimisers take a second to import

from opacus.grad_sample import GradSampleModule  # noqa: E402
from opacus.grad_sample.functorch import prepare_layer  # noqa: E402

type Loss = Callable[[Tensor, Tensor], Tensor]

CACHED_VALUES, MOST_VALUES = 2**22, 2**27  # held by one pass: 16 MB and 512 MB
GPU_PARTS = 24  # on a GPU a pass holds one of these, since 16 workers may share the card
COPIES = 4  # of a layer's output that a pass holds: itself, its activation and their gradients


class _Call(NamedTuple):
    layer: Any  # Opacus adds attributes to it
    edge: GradientEdge
    shape: torch.Size


class _Hooked(GradSampleModule):
    """Opacus hooks each layer, which forbids `out += skip`. Noting its output's edge allows it."""

    def add_hooks(self, **_: object) -> None:
        self.calls: list[_Call] = []
        self.layers: dict[Any, list[Any]] = {
            layer: trainable(layer) for layer in self.iterate_submodules(self._module)
        }
        self.channels_last = True
        hooks = self.autograd_grad_sample_hooks = self._module.autograd_grad_sample_hooks = []
        for layer in self.layers:
            layer.training = True  # Opacus records only layers in training mode
            if type(layer) not in self.GRAD_SAMPLERS:
                prepare_layer(layer)
            if type(layer) is nn.Conv2d:
                hooks.append(layer.register_forward_pre_hook(self._arrange))
            hooks.append(layer.register_forward_hook(self._watch))
        self.enable_hooks()

    def _arrange(self, _: nn.Module, inputs: tuple[Tensor]) -> Tensor | None:
        return inputs[0].to(memory_format=torch.channels_last) if self.channels_last else None

    def _watch(self, layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        if output.requires_grad:
            if output._is_view():  # changing a view in place would cut its edge from the graph
                output = output.clone()
            self.capture_activations_hook(layer, inputs, output)
            self.calls.append(_Call(layer, get_gradient_edge(output), output.shape))
        return output

    def samples(self, inputs: Tensor, labels: Tensor, loss: Loss) -> tuple[Samples, int]:
        """Each record's gradient, and about how many values the pass holds."""
        try:
            total = loss(self._outputs(inputs), labels).sum()
            edges = [call.edge for call in self.calls]
            found = list(torch.autograd.grad(total, edges, allow_unused=True))
            fast, uses = set(filter(self._has_sampler, self.layers)), defaultdict(list)
            for layer, _, shape in reversed(self.calls):
                backprops = total.new_zeros(shape) if (last := found.pop()) is None else last
                if layer in fast:
                    new = SAMPLERS[type(layer)](layer, layer.activations.pop()[0], backprops)
                else:
                    new = self._fall_back(layer, backprops)
                for parameter, sample in new.items():
                    uses[parameter].append(sample)
            samples = {parameter: together(calls) for parameter, calls in uses.items()}
            held = COPIES * sum(call.shape.numel() for call in self.calls)
            held += sum(sample.values for sample in samples.values())
            return {p: sample for p, sample in samples.items() if p.requires_grad}, held
        finally:
            self._forget()

    def _has_sampler(self, layer: Any) -> bool:
        calls = getattr(layer, "activations", [])
        return (
            type(layer) in SAMPLERS
            and len({inputs[0].shape for inputs in calls}) == 1
            and all(p._forward_counter == len(calls) for p in self.layers[layer])
        )

    def _outputs(self, inputs: Tensor) -> Tensor:
        try:
            return self._module(inputs)
        except RuntimeError:
            if not self.channels_last:
                raise
        self.channels_last = False  # the model may `view` a convolution's output
        self._forget()
        return self._module(inputs)

    def _fall_back(self, layer: Any, backprops: Tensor) -> Samples:
        """Opacus gives a weight's gradient once it has seen every use of that weight."""
        activations = layer.activations
        if isinstance(layer, nn.modules.conv._ConvNd):
            # Its sampler assumes that this module is loaded, and misreads channels-last.
            import_module("torch.distributed.fsdp")
            activations[-1] = [inputs.contiguous() for inputs in activations[-1]]
        self.capture_backprops_hook(layer, (), (backprops,), "sum", True)
        return {
            parameter: Whole(parameter.grad_sample.detach().reshape(-1, parameter.numel()))
            for parameter in self.layers[layer]
            if parameter.grad_sample is not None
        }

    def _forget(self) -> None:
        for call in self.calls:
            call.layer.activations.clear()
            for parameter in self.layers[call.layer]:
                parameter.grad_sample, parameter._forward_counter = None, 0
        self.calls.clear()


class ClippedGradients:
    """Call it on labelled batches for the sum of their records' gradients, clipped to `bound`.

    The sum stays on the model's device.
    """

    batch_size = 256  # any size fits in memory: a batch is taken in as many passes as it needs

    def __init__(self, model: _Hooked, bound: float, loss: Loss) -> None:
        self.model, self.bound, self.loss, self.parameters = model, bound, loss, trainable(model)
        self.sizes = [parameter.numel() for parameter in self.parameters]
        self.size, self.device = sum(self.sizes), self.parameters[0].device
        # A pass should stay in a CPU's cache, unless reading the weights would then outweigh it.
        self.room = min(max(CACHED_VALUES, 12 * self.size), MOST_VALUES)
        if self.device.type == "cuda":
            self.room = torch.cuda.get_device_properties(self.device).total_memory // 4 // GPU_PARTS
        self.held = self.size  # for each record: a guess, until a pass has shown it

    def __call__(self, batches: Iterable[tuple[Tensor, Tensor]]) -> ClippedSum:
        total = torch.zeros(self.size, dtype=torch.float64, device=self.device)
        parts = dict(zip(self.parameters, total.split_with_sizes(self.sizes), strict=True))
        for inputs, labels in batches:
            while left := len(inputs):
                passes = -(-left * self.held // self.room)
                count = -(-left // passes)
                for parameter, part in self._clipped(inputs[:count], labels[:count]):
                    parts[parameter].add_(part)
                inputs, labels = inputs[count:], labels[count:]
        return ClippedSum(total, self.bound)

    def _clipped(self, inputs: Tensor, labels: Tensor) -> Iterator[tuple[Any, Tensor]]:
        """A record whose gradient is not finite contributes zero."""
        samples, held = self.model.samples(inputs, labels, self.loss)
        self.held = held // len(inputs)
        norms = torch.linalg.vector_norm(torch.stack([s.norms() for s in samples.values()]), dim=0)
        if not (finite := norms.isfinite()).all():
            norms = norms[finite]
            samples = {p: sample.keep(finite) for p, sample in samples.items() if len(norms)}
        factors = self.bound / norms.clamp(min=self.bound)
        for parameter, sample in samples.items():
            yield parameter, sample.sum(factors)


@contextmanager
def _whole_products() -> Iterator[None]:
    """With shortened ones, such as TF32's, a record's share of the sum would not match its norm."""
    backends: Any = torch.backends
    with ExitStack() as stack, backends.cudnn.flags(enabled=True, allow_tf32=False):
        for matmul in backends.cuda.matmul, backends.mkldnn.matmul:
            stack.callback(setattr, matmul, "fp32_precision", matmul.fp32_precision)
            matmul.fp32_precision = "ieee"
        yield


@contextmanager
def clipped_gradients(
    model: nn.Module, bound: float, loss: Loss = descent.loss
) -> Iterator[ClippedGradients]:
    """Hooks into the model for a while. `loss` gives one value for each record.

    Dropout stays off: its masks follow a record's place in the batch, which other records shift.
    """
    hooked = _Hooked(model.eval(), loss_reduction="sum")
    try:
        with torch.enable_grad(), _whole_products():
            yield ClippedGradients(hooked, bound, loss)
    finally:
        hooked.to_standard_module().eval()
