import numpy as np
import torch
from scipy import stats

from fl_al.privacy.stream import Stream


def test_noise_is_standard_normal():
    assert stats.kstest(Stream.insecure(0).normal(200_000).numpy(), "norm").pvalue > 0.01


def test_noise_is_the_normal_quantile_of_the_uniform_values_out_to_both_ends(monkeypatch):
    words = np.array([0, 2**12, 2**40, 2**63, 2**64 - 2**40, 2**64 - 1], np.uint64)
    monkeypatch.setattr(Stream, "_fill", lambda _, room: np.copyto(room[:-2], words.view(np.int64)))
    expected = stats.norm.ppf(((words >> 12) + 0.5) / 2**52)
    np.testing.assert_allclose(Stream().normal(len(words)), expected, rtol=1e-13)


def test_no_seed_of_torch_reaches_the_noise():
    draws = []
    for _ in range(2):
        torch.manual_seed(0)
        draws.append(Stream().normal(4))
    assert not torch.equal(*draws)


def test_uniform_values_are_the_top_bits_of_the_key_stream():
    words = np.frombuffer(Stream.insecure(0).take(8 * 1001), "<u8")
    assert (Stream.insecure(0).words(1001) == words).all()
    assert (Stream.insecure(0).uniform(1001).numpy() == ((words >> 12) + 0.5) / 2**52).all()


def test_a_stream_goes_on_and_does_not_repeat():
    stream = Stream.insecure(0)
    assert stream.take(16) + stream.take(16) == Stream.insecure(0).take(32) != 2 * stream.take(16)
