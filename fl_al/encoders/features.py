"""Encoders by name, and the cache that encodes a data set once however it is partitioned."""

import hashlib
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from torch import Tensor, nn
from torch.types import Device

from fl_al.compute import by_record
from fl_al.data.records import Split
from fl_al.encoders.columns import Columns, to_levels
from fl_al.encoders.histograms import Histograms
from fl_al.encoders.pixels import Pixels
from fl_al.encoders.pretrained import Pretrained
from fl_al.files import cache_folder, write_atomically
from fl_al.progress import with_progress

BUILT_IN = ("columns", "histograms", "pixels")
VERSION = 1  # raise it when an encoder's output changes
BLOCK = 1024  # an interrupted encoding goes on from its last whole block


def default_encoder(shape: tuple[int, ...]) -> str:
    if tuple(shape[:2]) == (1, 1):
        return "columns"
    return "histograms" if shape[0] == 1 else "facebook/dinov2-small"


def build_encoder(name: str, size: int, shape: tuple[int, ...]) -> nn.Module:
    """A differentiable module from images [B, *shape] in [0, 1] to unit vectors [B, d]."""
    if name == "columns":
        return Columns(shape)
    if name == "histograms":
        return Histograms(size)
    return Pixels(shape) if name == "pixels" else Pretrained(name, size)


def images_of(split: Split, rows: np.ndarray, device: Device = "cpu") -> Tensor:
    """Float [rows, C, H, W] in [0, 1]. They travel to the device as they are stored."""
    stored = torch.from_numpy(np.asarray(split.images[rows])).to(device)
    return to_levels(stored, split.scaling) if split.scaling else stored.float().div_(255)


def features_of(split: Split, name: str, size: int, device: torch.device) -> np.ndarray:
    """Float32 [N, d], mapped from the cache, for a split that is not empty."""
    edits = [] if name in BUILT_IN else sorted(f.stat().st_mtime_ns for f in Path(name).glob("*"))
    key = repr((VERSION, split.fingerprint, name, size, edits))
    path = cache_folder() / "features" / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.npy"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                _encode(split, name, size, device, path)
    return np.load(path, mmap_mode="r")


def _encode(split: Split, name: str, size: int, device: torch.device, path: Path) -> None:
    encoder = build_encoder(name, size, split.images.shape[1:])
    heavy = isinstance(encoder, Pretrained)
    encoder = encoder.tune_for(device) if isinstance(encoder, Pretrained) else encoder.to(device)
    on_gpu = device.type == "cuda"
    batch, block = 16 if heavy and not on_gpu else 128, BLOCK * (16 if on_gpu else 1)

    def encode(rows: Tensor) -> Tensor:
        with torch.inference_mode():
            return encoder(images_of(split, rows.numpy(), device)).nan_to_num(0, 0, 0).cpu()

    def encode_block(rows: Tensor) -> Tensor:
        digests = split.digests[rows.numpy()] if on_gpu else None
        return by_record(lambda part: encode(rows[part]), len(rows), batch, digests)

    draft, mark = path.with_suffix(".draft"), path.with_suffix(".done")
    done = int(mark.read_text()) if mark.exists() and draft.exists() else 0
    with draft.open("r+b" if done else "wb") as file:
        shape = len(split), encode(torch.arange(1)).shape[1]
        header = {"descr": "<f4", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        file.seek(done * shape[1] * 4, 1)
        for start in with_progress(range(done, len(split), block), f"Encoding with {name}"):
            rows = torch.arange(start, min(start + block, len(split)))
            file.write(encode_block(rows).numpy().tobytes())
            file.flush()
            write_atomically(mark, str(start + len(rows)), durable=False)
    draft.replace(path)
    mark.unlink(missing_ok=True)
