"""The rest of the suite uses a GPU too, where there is one. These hold it against the CPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import fl_al
from fl_al.compute import by_record
from fl_al.config import parse
from fl_al.privacy.stream import Stream
from fl_al.selection.contract import made_up
from fl_al.selection.plugins import Scorer, built_in
from fl_al.selection.pool import Pool, Records

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
SCORERS = [name for name, plugin in built_in().items() if isinstance(plugin, Scorer)]


@pytest.mark.parametrize("model", ["linear", "cnn"])
def test_a_gpu_learns_what_the_cpu_learns(model, small, tmp_path):
    keys = small | {"privacy": "off", "selector": "random", "model": model, "engine": "inline"}
    cpu, cuda = (fl_al.run(out=tmp_path / d, device=d, **keys) for d in ("cpu", "cuda"))
    assert cuda.accuracy == pytest.approx(cpu.accuracy, abs=0.05)


def test_a_key_gives_the_same_noise_on_both():
    cpu, cuda = (Stream.insecure(0).normal(10**6, device=d) for d in ("cpu", "cuda"))
    torch.testing.assert_close(cuda.cpu(), cpu, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("model", ["linear", "cnn", "resnet18"])
@pytest.mark.parametrize("name", SCORERS)
def test_a_score_is_rounded_alike_wherever_its_record_stands(name, model):
    keys = {"classes": "a,b,c", "image-shape": "3,32,32", "encoder": "pixels", "model": model}
    public, _ = made_up(parse(keys), trained=True)
    public, images = replace(public, model=public.model.cuda()), torch.rand(2500, 3, 32, 32)
    features = public.survey.embed(public.survey.draw(len(images)))
    records = Records(features, np.arange(len(images), dtype=np.uint64), images.__getitem__)

    def scores(rows):
        return by_record(
            lambda batch: built_in()[name].scores(Pool(public, records, rows[batch])),
            len(rows),
            public.batch_size,
        )

    rows = torch.arange(len(images))
    assert torch.equal(scores(rows)[1:], scores(rows[1:]))
