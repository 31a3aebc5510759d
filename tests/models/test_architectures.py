import pytest
import torch
from torch import nn

from fl_al.models.architectures import AveragePool


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("size", [(1, 1), (2, 3), (7, 7), (8, 8), (9, 30)])
def test_the_pooling_is_torchs_own(size, layout):
    maps = torch.randn(2, 3, *size).to(memory_format=layout).requires_grad_()
    with torch.inference_mode():
        AveragePool()(maps)
    torch.testing.assert_close(AveragePool()(maps), nn.AdaptiveAvgPool2d(4)(maps))
