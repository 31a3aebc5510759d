"""Typed values to bytes and back, for messages and for saved state. Nothing is pickled."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from fl_al.config import Config
from fl_al.errors import BadInput
from fl_al.files import write_atomically


def _to_builtin(value: Any) -> Any:
    if isinstance(value, Config):
        return value.model_dump()
    array = value.detach().cpu().contiguous().numpy()
    return array.dtype.str, array.shape, array.tobytes()


def _from_builtin(kind: type, value: Any) -> Any:
    if kind is Config:
        return Config.model_validate(value)
    import torch

    dtype, shape, data = value
    return torch.from_numpy(np.frombuffer(data, dtype).reshape(shape).copy())


def encode(value: Any) -> bytes:
    return msgspec.msgpack.encode(value, enc_hook=_to_builtin)


def decode(data: bytes, kind: Any) -> Any:
    """Raises `msgspec.DecodeError` unless `data` is a well-formed `kind`."""
    return msgspec.msgpack.decode(data, type=kind, dec_hook=_from_builtin)


def save(path: Path, value: Any) -> None:
    write_atomically(path, encode(value))


def load[T](path: Path, kind: type[T]) -> T | None:
    """What `save` wrote, or None if it never did."""
    try:
        return decode(path.read_bytes(), kind)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError as error:
        raise BadInput(f"{path} is damaged: {error}") from None
