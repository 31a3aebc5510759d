"""The rest of the suite uses a GPU too, where there is one. These hold it against the CPU."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

import fl_al
from fl_al.config import parse
from fl_al.data.load import load
from fl_al.encoders.features import features_of
from fl_al.privacy.stream import Stream
from fl_al.selection.contract import made_up
from fl_al.selection.plugins import Scorer, built_in
from fl_al.selection.pool import Records
from fl_al.selection.ranking import scores_of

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


def test_noise_that_is_made_aside_is_standard_and_new_each_time():
    stream = Stream.insecure(0)
    draws = [stream.normal_soon(10**6, torch.device("cuda")) for _ in range(3)]
    moments = torch.stack([draw() for draw in draws]).cpu().cov()
    torch.testing.assert_close(moments, torch.eye(3).double(), rtol=0, atol=0.01)


@pytest.mark.parametrize("model", ["linear", "cnn", "resnet18"])
@pytest.mark.parametrize("name", SCORERS)
def test_a_score_is_rounded_alike_wherever_its_record_stands(name, model):
    keys = {"classes": "a,b,c", "image-shape": "3,32,32", "encoder": "pixels", "model": model}
    public, _ = made_up(parse(keys), trained=True)
    public, images = replace(public, model=public.model.cuda()), torch.rand(2500, 3, 32, 32)
    features = public.survey.embed(public.survey.draw(len(images)))
    records = Records(features, np.arange(len(images), dtype=np.uint64), images.__getitem__)
    scores = partial(scores_of, built_in()[name], public, records)
    rows = torch.arange(len(images))
    assert torch.equal(scores(rows)[1:], scores(rows[1:]))


@pytest.mark.parametrize("encoder", ["histograms", "pixels", "pretrained"])
def test_an_image_is_encoded_alike_wherever_it_stands(encoder, tmp_path):
    from transformers import BitImageProcessor, Dinov2Config, Dinov2Model

    if encoder == "pretrained":
        encoder = str(tmp_path / "encoder")
        Dinov2Model(Dinov2Config(hidden_size=384, num_attention_heads=6)).save_pretrained(encoder)
        BitImageProcessor().save_pretrained(encoder)
    images = np.random.default_rng(0).integers(256, size=(600, 32, 32, 3), dtype=np.uint8)

    def encoded(first):
        path, labels = tmp_path / f"{first}.npz", np.arange(600) % 2
        np.savez(path, x_train=images[first:], y_train=labels[first:], x_test=images, y_test=labels)
        return features_of(load(str(path)).train, encoder, 0, torch.device("cuda"))

    assert np.array_equal(encoded(0)[1:], encoded(1))
