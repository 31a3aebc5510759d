"""Timing two ways to do the same work, in turns."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

import torch

type Work = Callable[[], object]
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
LEAST_TURNS, MOST_TURNS, SECONDS = 3, 51, 2.0
PATIENCE = 150  # seconds on one case, after which no turn begins


@dataclass(frozen=True)
class Case:
    """`peer_scale` is the whole work over the sample of it that `peer` does."""

    name: str
    ours: Work
    peer: Work
    note: str = ""
    peer_scale: float = 1.0


def seconds(work: Work) -> float:
    start = time.perf_counter()
    work()
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


def medians(*works: Work, least: int = LEAST_TURNS, spend: float = SECONDS) -> list[float]:
    """Quick work gets more turns. The median leaves out a slow first one."""
    turns: list[list[float]] = []
    while len(turns) < MOST_TURNS and sum(map(sum, turns)) < (
        PATIENCE if len(turns) < least else spend
    ):
        turns.append([seconds(work) for work in works])
    return [median(times) for times in zip(*turns, strict=True)]


def settle_allocator() -> None:
    """Until glibc has freed a large block, it hands smaller ones back to the system at once.

    That slows whoever allocates most, and would make a case depend on those before it.
    """
    torch.empty(31 << 20, dtype=torch.uint8)
