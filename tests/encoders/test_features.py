import numpy as np
import pytest
import torch

from fl_al import BadInput
from fl_al.data.load import load
from fl_al.encoders import features
from fl_al.encoders.features import build_encoder, features_of
from fl_al.encoders.histograms import Histograms

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    """A tiny transformer with random weights, saved as a published one is."""
    from transformers import BitImageProcessor, Dinov2Config, Dinov2Model

    folder = tmp_path_factory.mktemp("encoder")
    config = Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, image_size=56)
    Dinov2Model(config).save_pretrained(folder)
    BitImageProcessor().save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize("name", ["histograms", "pixels", "pretrained"])
@pytest.mark.parametrize("shape", [(1, 28, 28), (3, 40, 70), (1, 1, 1)])
def test_encoders_give_differentiable_unit_vectors(name, shape, request):
    name = request.getfixturevalue(name) if name == "pretrained" else name
    images = torch.rand(3, *shape)
    images[0] = 0.5
    encoded = build_encoder(name, 28, shape)(images.requires_grad_())
    assert torch.allclose(encoded.norm(dim=1), torch.ones(3))
    assert torch.autograd.grad(encoded[:, 0].sum(), images)[0].isfinite().all()


def test_histograms_keep_position_size_and_brightness():
    images = torch.zeros(4, 1, 28, 28)
    images[0, 0, 4:10, 4:10] = images[1, 0, 16:22, 16:22] = images[2, 0, 2:14, 2:14] = 0.5
    images[3] = images[0] + 0.5
    encoded = Histograms(0)(images)
    assert ((encoded[1:] - encoded[0]).norm(dim=1) > 0.1).all()


def test_an_interrupted_encoding_goes_on_and_is_then_read_from_the_cache(
    digits, tmp_path, monkeypatch
):
    split = load(str(digits)).train
    expected = np.array(features_of(split, "histograms", 0, CPU))
    monkeypatch.setenv("FL_AL_CACHE", str(tmp_path))
    monkeypatch.setattr(features, "BLOCK", 128)
    read, starts = features.images_of, []

    def failing_once(split, rows, device):
        starts.append(rows[0])
        if starts.count(256) == 1 and rows[0] == 256:
            raise KeyboardInterrupt
        return read(split, rows, device)

    monkeypatch.setattr(features, "images_of", failing_once)
    with pytest.raises(KeyboardInterrupt):
        features_of(split, "histograms", 0, CPU)
    for _ in range(2):
        assert np.allclose(features_of(split, "histograms", 0, CPU), expected, atol=1e-6)
    assert (starts.count(128), starts.count(512)) == (1, 1)


def test_a_pretrained_encoder_serves_a_whole_run(pretrained, small, tmp_path):
    import fl_al

    run = fl_al.run(out=tmp_path, engine="inline", encoder=pretrained, image_size=28, **small)
    assert run.model(torch.rand(2, 1, 28, 28)).shape == (2, 4)


def test_an_unknown_encoder_is_named():
    with pytest.raises(BadInput, match="encoder: cannot load the image model 'no/such'"):
        build_encoder("no/such", 0, (3, 8, 8))
