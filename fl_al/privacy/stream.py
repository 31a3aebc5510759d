"""Cryptographic randomness, for noise, Poisson sampling and masks."""

import hashlib
import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

if TYPE_CHECKING:  # keys and masks are made without torch
    import torch
    from torch import Tensor
    from torch.types import Device

ZEROS = np.zeros(2**20, np.uint8)  # the plain text, short enough to stay in the cache

_aside = ThreadPoolExecutor(1)


class Stream:
    """AES-256 in counter mode, keyed by the operating system unless a key is given."""

    def __init__(self, key: bytes | None = None) -> None:
        cipher = Cipher(algorithms.AES256(key or os.urandom(32)), modes.CTR(bytes(16)))
        self._encryptor = cipher.encryptor()

    @classmethod
    def insecure(cls, *seed: int | str) -> Stream:
        """A stream that anyone who knows the seed can repeat."""
        return cls(hashlib.sha256(repr(seed).encode()).digest())

    def take(self, count: int) -> bytes:
        return self._encryptor.update(bytes(count))

    def words(self, count: int) -> np.ndarray:
        """Uniform uint64 [count]."""
        return self._fill(np.empty(count + 2, "<u8"))

    def _fill(self, words: np.ndarray) -> np.ndarray:
        """All but the last two, since the cipher wants room for one more block."""
        room, size = words.view(np.uint8), words[:-2].nbytes
        for start in range(0, size, len(ZEROS)):
            self._encryptor.update_into(ZEROS[: size - start].data, room[start:].data)
        return words[:-2]

    def uniform(self, *shape: int, device: Device = "cpu") -> Tensor:
        """Float64 in (0, 1), symmetric about one half. Only the bits are made on the CPU."""
        import torch

        pinned = torch.device(device or "cpu").type == "cuda"
        words = torch.empty(math.prod(shape) + 2, dtype=torch.int64, pin_memory=pinned)
        self._fill(words.numpy())
        words = words[:-2].to(device, non_blocking=True)
        # Under the exponent of 1, the top 52 bits read as a number in [1, 2), with no copy.
        words.bitwise_right_shift_(12).bitwise_and_(2**52 - 1).bitwise_or_(1023 << 52)
        return words.view(torch.float64).sub_(1 - 2**-53).view(shape)

    def normal(self, *shape: int, device: Device = "cpu") -> Tensor:
        """Standard normal float64."""
        return self.uniform(*shape, device=device).mul_(2).sub_(1).erfinv_().mul_(math.sqrt(2))

    def normal_soon(self, count: int, device: torch.device) -> Callable[[], Tensor]:
        """Call the result once, for `normal`. For a GPU, a thread makes long noise meanwhile."""
        if device.type == "cpu" or 8 * count < len(ZEROS):
            return partial(self.normal, count, device=device)
        return _aside.submit(Stream(self.take(32)).normal, count, device=device).result
