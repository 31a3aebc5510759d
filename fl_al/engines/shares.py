"""How many workers the sites get, and each worker's share of the cores and GPUs."""

import math
from typing import NamedTuple

import psutil

WORKER_BYTES = 2**30
WORKERS_PER_GPU = 16  # each has a CUDA context of its own


class Shares(NamedTuple):
    workers: int
    cores: int
    gpus: float


def shares(sites: int, cores: list[int], gpus: int) -> Shares:
    """For machines with these `cores`, and `gpus` in all."""
    most = min(sites, gpus * WORKERS_PER_GPU or sites)
    each = max(1, min(*cores, sum(cores) // most))
    workers = min(most, sum(count // each for count in cores))
    # Flower divides by the share in floating point, where only a power of two is exact.
    share = 0.5 ** math.ceil(math.log2(math.ceil(workers / gpus))) if gpus else 0
    return Shares(workers, each, share)


def local_shares(sites: int, cores: int, gpus: int) -> Shares:
    room = max(1, psutil.virtual_memory().available // WORKER_BYTES)
    return shares(min(sites, room), [cores], gpus)


def federation_config(sites: int, cores: int, gpus: int) -> str:
    """The flag with which `flwr run` shares this machine in the same way."""
    workers, each, share = local_shares(sites, cores, gpus)
    flag = f"num-supernodes={sites} client-resources-num-cpus={each}"
    flag += f" client-resources-num-gpus={share}" * bool(share)
    return f"{flag} init-args-num-cpus={workers * each}"
