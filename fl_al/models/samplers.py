"""A layer's per-record gradients, in the form whose norms and weighted sum cost least.

A sampler takes what Opacus's do: the layer, its input and its output's gradient. A record's
gradient is a sum of outer products, one for each of its T positions. Its *ghost* norm comes from
two T × T Gram matrices, without the gradient itself.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.linalg import vector_norm
from torch.nn.grad import conv2d_weight

ROUNDING = 16  # machine epsilons allowed for the error in summing a record's positions
WRITE_COST = 32  # multiplications that take as long as writing a value and reading it back
LARGE = 2**23  # multiplications for each record, from which a convolution beats copying patches


@dataclass
class Whole:
    """Each record's gradient, written out [B, size]. `arrange` puts a row in the weight's order."""

    rows: Tensor
    arrange: Callable[[Tensor], Tensor] = lambda row: row

    @property
    def values(self) -> int:
        return self.rows.numel()

    def norms(self) -> Tensor:
        return vector_norm(self.rows, dim=1)

    def keep(self, records: Tensor) -> Self:
        return replace(self, rows=self.rows[records])

    def sum(self, factors: Tensor) -> Tensor:
        return self.arrange(factors @ self.rows)


@dataclass
class Ghost:
    """`positions` turns both tensors to [B, T, width], and `contract` to the batch's gradient."""

    inputs: Tensor
    backprops: Tensor
    positions: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
    contract: Callable[[Tensor, Tensor], Tensor]
    values = 0

    def norms(self) -> Tensor:
        return _ghost_norms(*self.positions(self.inputs, self.backprops))

    def keep(self, records: Tensor) -> Self:
        return replace(self, inputs=self.inputs[records], backprops=self.backprops[records])

    def sum(self, factors: Tensor) -> Tensor:
        factors = factors.view(-1, *[1] * (self.backprops.dim() - 1))
        return self.contract(self.inputs, self.backprops * factors).flatten()


@dataclass
class Repeated:
    """A layer that is called several times. Its gradient has the positions of all the calls."""

    calls: list[Ghost]
    values = 0

    def norms(self) -> Tensor:
        sides = zip(*(c.positions(c.inputs, c.backprops) for c in self.calls), strict=True)
        return _ghost_norms(*(torch.cat(side, dim=1) for side in sides))

    def keep(self, records: Tensor) -> Self:
        return replace(self, calls=[call.keep(records) for call in self.calls])

    def sum(self, factors: Tensor) -> Tensor:
        return reduce(Tensor.add_, (call.sum(factors) for call in self.calls))


type Samples = dict[Tensor, Whole | Ghost | Repeated]


def together(calls: list[Any]) -> Whole | Ghost | Repeated:
    """One weight's samples from calls on inputs of one shape, which are therefore of one kind."""
    if len(calls) == 1:
        return calls[0]
    if isinstance(calls[0], Ghost):
        return Repeated(calls)
    return replace(calls[0], rows=reduce(Tensor.add, (call.rows for call in calls)))


def _ghost_norms(left: Tensor, right: Tensor) -> Tensor:
    """Never too small, even where the positions cancel and leave only rounding errors.

    A Gram entry's error grows with the width, so those are in 64 bits. The sum's own is added.
    """
    if left.shape[1] == 1:
        return _length(left) * _length(right)
    products = _gram(left.double()) * _gram(right.double())
    uncancelled = products.diagonal(dim1=1, dim2=2).sqrt().sum(dim=1)
    in_grams = (left.shape[2] + right.shape[2] + ROUNDING) * torch.finfo(torch.float64).eps
    norms = (products.sum(dim=(1, 2)).clamp(min=0) + in_grams * uncancelled.square()).sqrt()
    return (norms + ROUNDING * torch.finfo(left.dtype).eps * uncancelled).to(left.dtype)


def _length(rows: Tensor) -> Tensor:
    """[B, 1, width] to [B]. The floor stands for squares that underflow."""
    return vector_norm(rows, dim=(1, 2)).clamp_(min=torch.finfo(rows.dtype).tiny ** 0.5)


def _gram(rows: Tensor) -> Tensor:
    """[B, T, width] to [B, T, T], with the same floor."""
    gram = rows @ rows.mT
    gram.diagonal(dim1=1, dim2=2).clamp_(min=torch.finfo(rows.dtype).tiny)
    return gram


def _ghost_is_cheaper(weight: Tensor, positions: int) -> bool:
    outputs, size = weight.shape[0], weight.numel()
    return positions**2 * (outputs + size // outputs) < WRITE_COST * size


def linear(layer: nn.Linear, inputs: Tensor, backprops: Tensor) -> Samples:
    inputs = inputs.reshape(inputs.shape[0], -1, layer.in_features)
    backprops = backprops.reshape(inputs.shape[0], -1, layer.out_features)
    samples: Samples = {}
    if _ghost_is_cheaper(layer.weight, inputs.shape[1]):
        samples[layer.weight] = Ghost(
            inputs, backprops, lambda a, g: (a, g), lambda a, g: g.flatten(0, 1).T @ a.flatten(0, 1)
        )
    else:
        samples[layer.weight] = Whole((backprops.mT @ inputs).flatten(1))
    if layer.bias is not None:
        samples[layer.bias] = Whole(backprops.sum(dim=1))
    return samples


def convolution(layer: nn.Conv2d, inputs: Tensor, backprops: Tensor) -> Samples:
    weight, padding, margins = layer.weight, layer.padding, layer._reversed_padding_repeated_twice
    if isinstance(padding, str) or layer.padding_mode != "zeros":
        mode = "constant" if layer.padding_mode == "zeros" else layer.padding_mode
        inputs, padding, margins = F.pad(inputs, margins, mode), (0, 0), [0] * 4
    (outputs, channels, *kernel), (records, _, height, width) = weight.shape, backprops.shape

    def contract(a: Tensor, g: Tensor, copies: int = 1) -> Tensor:
        shape, groups = (copies * outputs, channels, *kernel), copies * layer.groups
        return conv2d_weight(a, shape, g, layer.stride, padding, layer.dilation, groups)

    def positions(a: Tensor, g: Tensor) -> tuple[Tensor, Tensor]:
        a = F.pad(a.permute(0, 2, 3, 1), [0, 0, *margins])
        for axis, gap in enumerate(layer.dilation):
            a = a.unfold(1 + axis, (kernel[axis] - 1) * gap + 1, layer.stride[axis])[..., ::gap]
        shape = a.shape[0], height * width, -1
        return a.movedim(3, 5).reshape(shape), g.permute(0, 2, 3, 1).reshape(shape)

    samples: Samples = {}
    if layer.groups == 1 and _ghost_is_cheaper(weight, height * width):
        samples[weight] = Ghost(inputs, backprops, positions, contract)
    elif layer.groups == 1 and height * width * weight.numel() < LARGE:
        patches, slopes = positions(inputs, backprops)
        samples[weight] = Whole(
            (patches.mT @ slopes).flatten(1),
            lambda row: row.view(*kernel, channels, outputs).permute(3, 2, 0, 1).flatten(),
        )
    else:  # as the groups of one wide record, the records get a gradient each
        wide = contract(inputs.flatten(0, 1)[None], backprops.flatten(0, 1)[None], records)
        samples[weight] = Whole(wide.reshape(records, -1))
    if layer.bias is not None:
        samples[layer.bias] = Whole(backprops.sum(dim=(2, 3)))
    return samples


SAMPLERS: dict[type[nn.Module], Callable[[Any, Tensor, Tensor], Samples]] = {
    nn.Linear: linear,
    nn.Conv2d: convolution,
}
