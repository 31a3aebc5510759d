"""Public pretrained vision models, by name or folder, as encoders."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fl_al.errors import BadInput


class Pretrained(nn.Module):
    """Images [B, C, H, W] in [0, 1] to the model's class token or pooled map, of unit length."""

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, size: int) -> None:
        from transformers import AutoImageProcessor, AutoModel, logging

        super().__init__()
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            model = AutoModel.from_pretrained(name, use_safetensors=True)
            processor = AutoImageProcessor.from_pretrained(name)
        except (OSError, ValueError) as error:
            cause = str(error).strip().splitlines()[0]
            raise BadInput(f"encoder: cannot load the image model {name!r}: {cause}") from error
        self.body = getattr(model, "vision_model", model).eval().requires_grad_(False)
        settings = getattr(processor, "data_config", {})  # where timm models keep theirs
        self.size = size or 224
        for name, key in ("mean", "image_mean"), ("std", "image_std"):
            values = settings.get(name) or getattr(processor, key)
            self.register_buffer(name, torch.tensor(values).view(-1, 1, 1))
        self.options = {}
        if hasattr(getattr(self.body, "embeddings", None), "interpolate_pos_encoding"):
            self._resample_positions()
            self.options = {"interpolate_pos_encoding": True}

    def _resample_positions(self) -> None:
        """Fit a transformer's position grid to the input size, with antialiasing.

        The library's own resampling aliases, which makes small sizes erratic.
        """
        patch = self.body.config.patch_size
        if self.size < patch:
            raise BadInput(f"image-size: this encoder needs at least {patch} pixels")
        side = self.size // patch
        self.size = side * patch
        positions = getattr(self.body.embeddings, "position_embeddings", None)
        if isinstance(positions, nn.Parameter):
            old = math.isqrt(positions.shape[1] - 1)
            grid = positions[:, -old * old :].mT.unflatten(2, (old, old))
            grid = F.interpolate(grid, size=side, mode="bicubic", antialias=True)
            positions.data = torch.cat([positions[:, : -old * old], grid.flatten(2).mT], dim=1)

    def forward(self, images: Tensor) -> Tensor:
        shrink = max(images.shape[2:]) > self.size
        images = F.interpolate(images, size=self.size, mode="bicubic", antialias=shrink)
        pixels = (images.clamp(0, 1) - self.mean) / self.std
        states = self.body(pixels.to(self.body.dtype), **self.options).last_hidden_state.float()
        return F.normalize(states[:, 0] if states.ndim == 3 else states.mean(dim=(2, 3)))

    def tune_for(self, device: torch.device) -> Pretrained:
        """Move to the device, in bfloat16 where its hardware computes in that."""
        native = (
            torch.cuda.is_bf16_supported(including_emulation=False)
            if device.type == "cuda"
            else torch.cpu._is_avx512_bf16_supported()
        )
        self.body.to(torch.bfloat16 if native else torch.float32)
        return self.to(device)
