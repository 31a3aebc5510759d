"""Where tensors are computed, in what batches, and from which public seeds."""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np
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


def by_record(
    function: Callable[[Tensor], Tensor], count: int, size: int, digests: np.ndarray | None = None
) -> Tensor:
    """`function` of row numbers, for rows 0 to `count` (at least 1), in bounded memory.

    Kernels round differently for other shapes, so all batches are padded to one `size`. A GPU's
    also round by the place in a batch. With `digests`, a record's content decides its place.
    """
    if digests is None:
        rows = torch.arange(count + -count % size).clamp_(max=count - 1)
        return _in_batches(function, rows, size)[:count]
    distinct, firsts, copies = np.unique(digests, return_index=True, return_inverse=True)
    places = (distinct % size).astype(int)
    spots = places + size * rank_among_equals(places)
    rows = torch.zeros(spots.max() // size * size + size, dtype=torch.long)
    rows[spots] = torch.from_numpy(firsts)
    return _in_batches(function, rows, size)[spots[copies]]


@torch.no_grad()
def _in_batches(function: Callable[[Tensor], Tensor], rows: Tensor, size: int) -> Tensor:
    return torch.cat([function(batch) for batch in rows.split(size)])


def rank_among_equals(values: np.ndarray) -> np.ndarray:
    """[N]: how many equal values come before each."""
    order, ranks = np.argsort(values, kind="stable"), np.empty(len(values), int)
    ranks[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return ranks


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
