"""Where tensors are computed, in what batches, and from which public seeds."""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from fl_al.config import Config
from fl_al.errors import BadInput


def device_for(name: str) -> torch.device:
    if name == "cpu":
        return torch.device("cpu")
    if name == "cuda" and not torch.cuda.is_available():
        raise BadInput("device: cuda is asked for, but this process sees no CUDA GPU")
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def image_batch(shape: tuple[int, ...], device: torch.device) -> int:
    """How many images a model takes at once: as many as stay in a CPU's cache, or fill a GPU."""
    pixels = 2**17 if device.type == "cpu" else 2**20
    return 2 ** min(max(int(math.log2(pixels / math.prod(shape[1:]))), 3), 10)


def even_batches(rows: Tensor, size: int) -> Iterator[Tensor]:
    """Batches of row numbers, the last padded with repeats.

    Kernels round differently for other shapes. With one shape, what is computed for a record
    does not depend on how many others there are.
    """
    for batch in rows.split(size) if len(rows) else ():
        yield torch.cat([batch, batch[-1:].expand(size - len(batch))])


def by_record(function: Callable[[Tensor], Tensor], count: int, size: int) -> Tensor:
    """`function` of row numbers, for rows 0 to `count` (at least 1), in bounded memory."""
    with torch.no_grad():
        parts = [function(rows) for rows in even_batches(torch.arange(count), size)]
    return torch.cat(parts)[:count]


def public_seed(*parts: int | str) -> int:
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:8])


@contextmanager
def seeded(*parts: int | str) -> Iterator[None]:
    """Public, repeatable draws on the CPU, that leave the caller's generator as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(public_seed(*parts))
        yield


@contextmanager
def threads_for(configs: Iterable[Config]) -> Iterator[None]:
    """One thread, unless a model reads images.

    On small tensors, threads mostly wait for each other, and ten times longer on a busy machine.
    One thread also rounds alike on every engine.
    """
    before = torch.get_num_threads()
    torch.set_num_threads(before if any(config.reads_images for config in configs) else 1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
